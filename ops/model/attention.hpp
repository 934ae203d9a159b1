// One step of additive attention, with an optional filter over the last step's weights.
//
//   location[t] = sum over k of filter[k] previous[t + K/2 - k]
//   energy[t]   = tanh(key[t] + query + kLocationGain * location[t])
//   weights     = softmax over t of (kScoreGain * scorer . energy[t])
//   context     = sum over t of weights[t] value[t]
//
// The two gains let the attention sharpen and move on early in training, when OCD's targets are
// still nearly blind to position.
#pragma once

#include "ops/model/trajectory.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

constexpr float kScoreGain = 2;
constexpr float kLocationGain = 8;

/// What stays the same over a decoder's steps. A is the attention's width and E the values'.
struct AttentionMemory {
  View<const Real, 3> keys;             ///< [B, T, A]
  View<const Real, 3> values;           ///< [B, T, E]
  View<const std::int32_t, 1> lengths;  ///< [B]
  const float* scorer;                  ///< [A]
  View<const float, 2> filter;          ///< [K, A], with K = 0 for no filter.
  int copies = 1;  ///< Neighbouring rows of the decoder that attend to one of these B examples.

  OCD_HOST_DEVICE int example(Index row) const { return static_cast<int>(row) / copies; }
};

/// What the two passes of a step share.
struct AttentionStep {
  AttentionMemory memory;
  DecoderStep at;
  View<const float, 2> queries;   ///< [B, A]
  View<const float, 2> previous;  ///< [B, T]
  View<float, 2> weights;         ///< [B, T]
  View<float, 3> energies;        ///< [B, T, A], scratch.

  /// The taps k for which `centre` + K/2 - k lies in 0..length-1.
  OCD_HOST_DEVICE Range taps(int centre, int length) const {
    const Index size = memory.filter.shape[0];
    const Index first = max<Index>(centre + size / 2 - (length - 1), 0);
    return {first, max<Index>(min(centre + size / 2 + 1, size) - first, 0)};
  }

  /// Fills and returns the energies of one frame.
  template <class Team>
  OCD_HOST_DEVICE float* energise(Team team, Index row, int frame) const {
    const int example = memory.example(row);
    const int width = static_cast<int>(queries.shape[1]);
    const Range span = taps(frame, memory.lengths[example]);
    const float* const filter = memory.filter.data + span.first * width;
    const float* const last =
        previous[row].data + (frame + memory.filter.shape[0] / 2 - span.first);
    const float* const query = queries[row].data;
    const auto key = memory.keys[example][frame].data;
    float* const energy = energies[row][frame].data;
    team.sum_columns(
        span.count, width, [&](int k, int a) { return filter[k * width + a] * last[-k]; },
        [&](int a, float location) {
          energy[a] = PreciseMath::tanh(key[a] + query[a] + kLocationGain * location);
        });
    return energy;
  }
};

/// Before the first step, all the weight is on the first frame.
struct StartAttention {
  static constexpr int kTeam = kThread;

  View<float, 2> weights;  ///< [B, T], zeroed.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team /*team*/, Index row) const {
    weights[row][0] = 1;
  }
};

struct AttentionForward {
  static constexpr int kTeam = 1024;

  AttentionStep step;
  View<Real, 2> contexts;  ///< [B, E]

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = step.at.row(index);
    if (!step.at.is_active(row)) {
      return;
    }
    const AttentionMemory& memory = step.memory;
    const int length = memory.lengths[memory.example(row)];
    float* const weights = step.weights[row].data;
    team.for_each_part(length, [&](auto part, int frame) {
      const float* const energy = step.energise(part, row, frame);
      const float score =
          part.sum(step.queries.shape[1], [&](int a) { return memory.scorer[a] * energy[a]; });
      part.once([&] { weights[frame] = kScoreGain * score; });
    });
    team.sync();
    const float highest = team.max(length, [&](int t) { return weights[t]; });
    const float total =
        team.sum(length, [&](int t) { return weights[t] = exp(weights[t] - highest); });
    team.for_each(length, [&](int t) { weights[t] /= total; });
    team.sync();

    const auto values = memory.values[memory.example(row)].data;
    const auto context = contexts[row].data;
    const Index width = contexts.shape[1];
    team.sum_columns(
        length, width, [&](int t, int e) { return weights[t] * values[t * width + e]; },
        [&](int e, float sum) { context[e] = sum; });
  }
};

/// The gradients that a row adds up over its steps. Those of the values need no loop, and are not
/// here.
struct AttentionGradients {
  View<float, 3> keys;     ///< [B, T, A]
  View<float, 2> scorer;   ///< [B, A]
  View<float, 3> filter;   ///< [B, K, A]
  View<float, 2> weights;  ///< [B, T]: of a step's weights, from the next step's filter.
};

struct AttentionBackward {
  static constexpr int kTeam = 1024;

  AttentionStep step;
  AttentionGradients sums;
  View<const float, 2> d_contexts;  ///< [B, E]
  View<Real, 2> d_queries;          ///< [B, A]
  View<float, 3> d_energies;        ///< [B, T, A], scratch: before the tanh.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index index) const {
    const Index row = step.at.row(index);
    const int width = static_cast<int>(d_queries.shape[1]);
    const auto d_query = d_queries[row].data;
    if (!step.at.is_active(row)) {
      team.for_each(width, [&](int a) { d_query[a] = 0.0F; });
      return;
    }
    const int length = step.memory.lengths[step.memory.example(row)];
    const float* const d_scores = through_softmax(team, row, length);
    team.for_each_part(length, [&](auto part, int frame) {
      const float* const energy = step.energise(part, row, frame);
      float* const d_energy = d_energies[row][frame].data;
      float* const d_key = sums.keys[row][frame].data;
      const float d_score = d_scores[frame];
      part.for_each(width, [&](int a) {
        d_energy[a] = d_score * step.memory.scorer[a] * (1 - energy[a] * energy[a]);
        d_key[a] += d_energy[a];
      });
    });
    team.sync();

    const float* const energies = step.energies[row].data;
    const float* const d_energy = d_energies[row].data;
    float* const d_scorer = sums.scorer[row].data;
    team.sum_columns(
        length, width, [&](int t, int a) { return d_scores[t] * energies[t * width + a]; },
        [&](int a, float sum) { d_scorer[a] += sum; });
    team.sum_columns(
        length, width, [&](int t, int a) { return d_energy[t * width + a]; },
        [&](int a, float sum) { d_query[a] = sum; });
    team.sync();  // The scores' gradients are about to be replaced.
    through_filter(team, row, length);
  }

  /// Turns the row of `sums.weights` into the gradient of scorer . energy, and returns it.
  template <class Team>
  OCD_HOST_DEVICE float* through_softmax(Team team, Index row, int length) const {
    const float* const weights = step.weights[row].data;
    const float* const d_context = d_contexts[row].data;
    float* const d_weights = sums.weights[row].data;
    team.for_each_part(length, [&](auto part, int frame) {
      const auto value = step.memory.values[step.memory.example(row)][frame].data;
      const float sum =
          part.sum(d_contexts.shape[1], [&](int e) { return d_context[e] * value[e]; });
      part.once([&] { d_weights[frame] += sum; });
    });
    team.sync();
    const float mean = team.sum(length, [&](int t) { return weights[t] * d_weights[t]; });
    team.for_each(length,
                  [&](int t) { d_weights[t] = kScoreGain * weights[t] * (d_weights[t] - mean); });
    team.sync();
    return d_weights;
  }

  /// Adds to the filter's gradient, and leaves that of the previous weights in `sums.weights`.
  template <class Team>
  OCD_HOST_DEVICE void through_filter(Team team, Index row, int length) const {
    const int width = static_cast<int>(d_queries.shape[1]);
    const int size = static_cast<int>(step.memory.filter.shape[0]);
    const float* const d_energy = d_energies[row].data;
    // Frame t saw the weight of frame u through tap k = t - u + K/2.
    team.for_each_part(length, [&](auto part, int u) {
      const int first = max(u - size / 2, 0);
      const int end = min(u - size / 2 + size, length);
      const float* const frames = d_energy + first * width;
      const float* const taps = step.memory.filter.data + (first - u + size / 2) * width;
      const float sum = part.sum((end - first) * width, [&](int i) { return frames[i] * taps[i]; });
      part.once([&] { sums.weights[row][u] = kLocationGain * sum; });
    });
    team.for_each_part(size, [&](auto part, int k) {
      const int lag = k - size / 2;
      const int first = max(lag, 0);
      const float* const frames = d_energy + first * width;
      const float* const previous = step.previous[row].data + (first - lag);
      float* const d_tap = sums.filter[row][k].data;
      part.sum_columns(
          length + min(lag, 0) - first, width,
          [&](int t, int a) { return frames[t * width + a] * previous[t]; },
          [&](int a, float sum) { d_tap[a] += kLocationGain * sum; });
    });
  }
};

/// Adds up the keys' gradients over each example's rows. A row is one frame of one example.
struct SumCopies {
  static constexpr int kTeam = kWarp;

  View<const float, 3> from;  ///< [B * copies, T, A]
  View<Real, 3> to;           ///< [B, T, A]

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index copies = from.shape[0] / to.shape[0];
    const Index example = row / to.shape[1];
    const Index frame = row % to.shape[1];
    const float* const in = from[example * copies][frame].data;
    const auto out = to[example][frame].data;
    team.sum_columns(
        copies, to.shape[2], [&](int copy, int a) { return in[copy * from.strides[0] + a]; },
        [&](int a, float sum) { out[a] = sum; });
  }
};

}  // namespace ocd::ops
