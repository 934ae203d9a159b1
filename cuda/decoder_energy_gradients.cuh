// The gradients of the attention's keys, scorer and filter. No step needs them, so the whole card
// sums them after the persistent backward loop.
#pragma once

#include "cuda/decoder_cluster.cuh"

namespace ocd::cuda {

/// A thread sums one column of one frame over the steps, from the gradients of the scores.
struct SumEnergyGradients {
  static constexpr int kTeam = ops::kThread;

  ops::DecoderLoop loop;
  View<const std::int32_t, 1> steps;
  ops::DecoderLoopGradients to;

  __device__ void operator()(SoloThread /*team*/, Index cell) const {
    const ops::AttentionMemory& memory = loop.memory;
    const Index line = cell / memory.keys.shape[2];
    const Index column = cell % memory.keys.shape[2];
    const Index row = line / memory.keys.shape[1];
    const int frame = static_cast<int>(line % memory.keys.shape[1]);
    const int example = memory.example(row);
    const int length = memory.lengths[example];
    const int taps = static_cast<int>(memory.filter.shape[0]);
    const float key = memory.keys[example][frame].data[column];
    const float scorer = ops::kScoreGain * memory.scorer[column];
    float filter[kMaxTaps];
#pragma unroll
    for (int tap = 0; tap < kMaxTaps; ++tap) {
      filter[tap] = tap < taps ? ops::kLocationGain * memory.filter[tap][column] : 0;
    }

    float d_key = 0;
    float d_scorer = 0;
    float d_filter[kMaxTaps] = {};
    const int count = frame < length ? steps[row] : 0;
    const auto sum_steps = [&]<int Taps>(std::integral_constant<int, Taps>) {
#pragma unroll(Taps > 0 ? 2 : 8)
      for (int step = 0; step < count; ++step) {
        const float* const previous = loop.weights[step][row].data;
        float seen[kMaxTaps];
        float sum = key + loop.queries[step][row].data[column];
#pragma unroll
        for (int tap = 0; tap < Taps; ++tap) {
          const int source = frame + taps / 2 - tap;
          seen[tap] = source >= 0 && source < length ? previous[source] : 0;
          sum += filter[tap] * seen[tap];
        }
        const float energy = FastMath::tanh(sum);
        const float d_score = to.scratch[step][row].data[frame];
        const float d_sum = d_score * scorer * (1 - energy * energy);
        d_key += d_sum;
        d_scorer += d_score * energy;
#pragma unroll
        for (int tap = 0; tap < Taps; ++tap) {
          d_filter[tap] += d_sum * seen[tap];
        }
      }
    };
    taps > 0 ? sum_steps(std::integral_constant<int, kMaxTaps>{})
             : sum_steps(std::integral_constant<int, 0>{});

    to.keys.data[cell] = d_key;
    to.scorer.data[cell] = ops::kScoreGain * d_scorer;
#pragma unroll
    for (int tap = 0; tap < kMaxTaps; ++tap) {
      if (tap < taps) {
        to.filter[line][tap * memory.keys.shape[2] + column] = ops::kLocationGain * d_filter[tap];
      }
    }
  }
};

}  // namespace ocd::cuda
