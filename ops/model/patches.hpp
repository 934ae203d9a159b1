// A convolution is a GEMM on patches: each output position's inputs, side by side.
//
// Feature maps are [T, B, F * C]: time, batch, then F bands of C channels. Beyond a map's edges,
// and past its sequence's length, lie zeros.
#pragma once

#include "ops/primitives.hpp"

namespace ocd::ops {

/// A filter of three bands by `frames` frames, centred on every `stride`-th band and frame.
struct Window {
  static constexpr int kBands = 3;

  int frames = 1;  ///< 1 or 3.
  int stride = 1;

  OCD_HOST_DEVICE int taps() const { return frames * kBands; }
  OCD_HOST_DEVICE Index outputs(Index inputs) const { return ceil_div(inputs, stride); }
};

struct Patches {
  Window window;
  int bands;                            ///< Of the input.
  int channels;                         ///< Of the input.
  View<const std::int32_t, 1> lengths;  ///< [B], of the input.
  View<Real, 3> values;                 ///< [T', B, F' * frames * kBands * C]
};

/// A row is one output frame. Those past the output's length are 0.
struct GatherPatches {
  static constexpr int kTeam = 128;

  Patches patches;
  View<const Real, 3> input;
  View<std::int32_t, 1> output_lengths;  ///< [B], optional.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Window window = patches.window;
    const int time = static_cast<int>(row / input.shape[1]);
    const Index sequence = row % input.shape[1];
    const int length = patches.lengths[sequence];
    if (time == 0 && output_lengths) {
      team.once([&] { output_lengths[sequence] = static_cast<int>(window.outputs(length)); });
    }
    // A patch's three bands of one frame are a run of the input.
    const int run = Window::kBands * patches.channels;
    const int width = patches.bands * patches.channels;
    team.for_each_part(window.outputs(patches.bands) * window.frames, [&](auto part, int index) {
      const int frame = time * window.stride + index % window.frames - window.frames / 2;
      const int first = (index / window.frames * window.stride - 1) * patches.channels;
      const auto out = patches.values[time][sequence].data + Index{index} * run;
      if (frame < 0 || frame >= length || time * window.stride >= length) {
        part.for_each(run, [&](int i) { out[i] = 0.0F; });
        return;
      }
      const auto in = input[frame][sequence].data;
      part.for_each(run, [&](int i) {
        out[i] = first + i >= 0 && first + i < width ? static_cast<float>(in[first + i]) : 0.0F;
      });
    });
  }
};

/// The gradient of GatherPatches. A row is one input frame, and sums the patches that held it.
struct SumPatches {
  static constexpr int kTeam = 128;

  Patches d_patches;
  View<Real, 3> d_input;

  /// Calls `use(output, tap)` for each of `outputs` positions whose window of `size` holds `input`.
  template <class Use>
  OCD_HOST_DEVICE void for_each_holder(int input, int size, Index outputs, const Use& use) const {
    const int stride = d_patches.window.stride;
    for (int tap = (input + size / 2) % stride; tap < size; tap += stride) {
      const int output = (input + size / 2 - tap) / stride;
      if (output >= 0 && output < outputs) {
        use(output, tap);
      }
    }
  }

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Window window = d_patches.window;
    const int time = static_cast<int>(row / d_input.shape[1]);
    const Index sequence = row % d_input.shape[1];
    const int length = d_patches.lengths[sequence];
    const Index channels = d_patches.channels;
    const Index frames = time < length ? window.outputs(length) : 0;
    team.for_each_part(d_patches.bands, [&](auto part, int band) {
      const auto out = d_input[time][sequence].data + band * channels;
      part.for_each(channels, [&](int c) { out[c] = 0.0F; });
      for_each_holder(time, window.frames, frames, [&](int frame, int frame_tap) {
        for_each_holder(band, Window::kBands, window.outputs(d_patches.bands),
                        [&](int at, int tap) {
                          const int slot = (at * window.frames + frame_tap) * Window::kBands + tap;
                          const auto in = d_patches.values[frame][sequence].data + slot * channels;
                          part.for_each(channels, [&](int c) { out[c] = out[c] + in[c]; });
                        });
      });
    });
  }
};

}  // namespace ocd::ops
