// The crews that run a recurrent layer, the memory that they talk through, and their launchers.
#pragma once

#include <ocd/context.hpp>

#include <cstddef>
#include <cstdint>

#include "cuda/recurrent_tilings.hpp"

namespace ocd::cuda {

/// The blocks of a grid's crew wait for each other, so a launch has no more crews than the card
/// holds at one block to an SM, and the rest follow in further *waves*. Clusters need neither waves
/// nor memory.
struct Crews {
  static constexpr Index kLineWords = 32;
  static constexpr Index kMessageWords = 4;

  std::size_t row;  ///< Of kTilings.
  Index count;
  Index per_wave;
  View<std::uint32_t, 2> arrivals;  ///< For each crew a counter, with a cache line to itself.
  View<std::uint32_t, 2> messages;  ///< For each crew of a wave, two rounds of inboxes.

  Crews(ops::Arena& arena, const ops::RecurrentLayer& layer, const DeviceLimits& limits,
        std::size_t tiling)
      : row(tiling), count(kTilings[row].crews(layer)), per_wave(count) {
    const auto [strategy, width, blocks, groups] = kTilings[row];
    if (strategy == RecurrentStrategy::grid) {
      per_wave = ops::min<Index>(count, limits.cooperative_blocks / blocks);
      arrivals = arena.take<std::uint32_t>({count, kLineWords});
      messages = arena.take<std::uint32_t>({per_wave, kMessageWords * 2 * blocks * groups * width});
    }
  }
};

/// These take a layer whose H is a multiple of 8, with the views that ops::Padding gives.
void persistent_forward_loop(const Context& context, const Crews& crews,
                             const ops::ForwardLoop& loop);
void persistent_backward_loop(const Context& context, const Crews& crews,
                              const ops::BackwardLoop& loop);

}  // namespace ocd::cuda
