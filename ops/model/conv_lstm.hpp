// The time loops of a bidirectional LSTM whose gates are convolutions over three bands.
//
// A team takes one sequence in one direction through all its frames, so each pass is one kernel.
// Its parts share out the bands, and it syncs once a frame, since a band reads its neighbours' last
// states. H is the channels of a direction, and arrays are [T, B, F, 2 directions, width].
#pragma once

#include "ops/cell_rows.hpp"
#include "ops/model/patches.hpp"

namespace ocd::ops {

struct ConvLstmLoop {
  View<const std::int32_t, 1> lengths;
  int bands;
  int hidden;
  View<const float, 3> weights;  ///< [2, 3 H, 4 H]
  View<const float, 2> bias;     ///< [2, 4 H]
  /// Width 4 H, and 0 in the padding. It holds the input's part of the gates, then what the cells
  /// save, and then the gates' gradient.
  View<Real, 3> gates;
  View<Real, 3> previous;  ///< Width 3 H: the patch of the last frame's states. Zeroed.
  View<float, 3> carries;  ///< Width H: what each frame's cells started from.
  View<float, 2> running;  ///< [B, F * 2 * H]: the carry, or its gradient.
  View<float, 2> sums;     ///< [B, F * 2 * 4 H], scratch.

  /// One team's way through the frames of one sequence, in one direction.
  struct Walk {
    int sequence;
    int direction;
    int length;
    bool rises;

    OCD_HOST_DEVICE int time(int step) const { return rises ? step : length - 1 - step; }
  };

  Index walks() const { return 2 * lengths.shape[0]; }

  OCD_HOST_DEVICE Walk walk(Index row, bool backward) const {
    const auto direction = static_cast<int>(row / lengths.shape[0]);
    const auto sequence = static_cast<int>(row % lengths.shape[0]);
    return {sequence, direction, lengths[sequence], (direction == 0) != backward};
  }

  /// One band of a walk.
  struct Place {
    Index sequence;
    Index direction;
    int band;

    template <class T>
    OCD_HOST_DEVICE auto in(const View<T, 2>& frame, int width) const {
      return frame[sequence].data + (2 * band + direction) * width;
    }
    OCD_HOST_DEVICE Place beside(int other) const { return {sequence, direction, other}; }
  };

  /// Calls `use(part, place, time, last)` for each band of each frame, with time rising or falling.
  /// `last` is the frame visited before, or -1.
  template <class Team, class Use>
  OCD_HOST_DEVICE void sweep(Team team, Index row, bool backward, const Use& use) const {
    const Walk way = walk(row, backward);
    for (int step = 0, last = -1; step < way.length; ++step) {
      const int time = way.time(step);
      team.for_each_part(bands, [&](auto part, int band) {
        use(part, Place{way.sequence, way.direction, band}, time, last);
      });
      team.sync();
      last = time;
    }
  }
};

struct ConvLstmForward {
  static constexpr int kTeam = 512;

  ConvLstmLoop loop;
  View<Real, 3> output;  ///< Width H. Padding is not written.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const int width = loop.hidden;
    const int all = Lstm::kGates * width;
    loop.sweep(team, row, false, [&](auto part, ConvLstmLoop::Place at, int time, int last) {
      const auto patch = at.in(loop.previous[time], Window::kBands * width);
      for (int band = max(at.band - 1, 0); last >= 0 && band < min(at.band + 2, loop.bands);
           ++band) {
        const auto from = at.beside(band).in(output[last], width);
        const auto to = patch + Index{band - at.band + 1} * width;
        part.for_each(width, [&](int unit) { to[unit] = static_cast<float>(from[unit]); });
      }
      float* const carry = at.in(loop.running, width);
      float* const start = at.in(loop.carries[time], width);
      part.for_each(width, [&](int unit) { start[unit] = last < 0 ? 0 : carry[unit]; });
      part.sync();

      const float* const filter = loop.weights[at.direction].data;
      const float* const offsets = loop.bias[at.direction].data;
      float* const sums = at.in(loop.sums, all);
      part.sum_columns(
          Window::kBands * width, all, [&](int k, int j) { return patch[k] * filter[k * all + j]; },
          [&](int j, float sum) { sums[j] = sum + offsets[j]; });
      part.sync();

      const auto gates = at.in(loop.gates[time], all);
      const auto out = at.in(output[time], width);
      cell_forward<Lstm>(
          part, width, [&](int k) -> float { return gates[k]; }, [&](int k) { return sums[k]; },
          start,
          [&](int unit, const CellStep& next) {
            out[unit] = next.hidden;
            carry[unit] = next.carry;
            store_unit(gates, width, unit, next.saved);
          });
    });
  }
};

/// to[i][k][j] = from[i][j][k]. A row is one i and k.
struct TransposeMatrices {
  static constexpr int kTeam = kWarp;

  View<const float, 3> from;
  View<float, 3> to;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index i = row / to.shape[1];
    const Index k = row % to.shape[1];
    team.for_each(to.shape[2], [&](int j) { to[i][k][j] = from[i][j][k]; });
  }
};

struct ConvLstmBackward {
  static constexpr int kTeam = 512;

  ConvLstmLoop loop;
  View<const float, 3> transposed;  ///< [2 * 3, 4 H, H]: the weights of each direction and tap.
  View<const Real, 3> d_output;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const int width = loop.hidden;
    const int all = Lstm::kGates * width;
    loop.sweep(team, row, true, [&](auto part, ConvLstmLoop::Place at, int time, int last) {
      const auto d_out = at.in(d_output[time], width);
      float* const d_hidden = at.in(loop.sums, all);
      part.for_each(width, [&](int unit) { d_hidden[unit] = d_out[unit]; });
      for (int band = max(at.band - 1, 0); last >= 0 && band < min(at.band + 2, loop.bands);
           ++band) {
        const auto d_gates = at.beside(band).in(loop.gates[last], all);
        const float* const filter =
            transposed[at.direction * Window::kBands + at.band - band + 1].data;
        part.sum_columns(
            all, width, [&](int j, int unit) { return d_gates[j] * filter[j * width + unit]; },
            [&](int unit, float sum) { d_hidden[unit] += sum; });
      }

      const auto gates = at.in(loop.gates[time], all);
      const float* const start = at.in(loop.carries[time], width);
      float* const d_carry = at.in(loop.running, width);
      part.for_each(width, [&](int unit) {
        const auto gradient = load_slopes<Lstm>(gates, width, unit, start[unit])
                                  .backward(d_hidden[unit], last < 0 ? 0 : d_carry[unit]);
        store_unit(gates, width, unit, gradient.input);
        d_carry[unit] = gradient.carry;
      });
    });
  }
};

}  // namespace ocd::ops
