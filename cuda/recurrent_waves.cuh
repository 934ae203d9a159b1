// Launches the crews of a persistent recurrent kernel.
#pragma once

#include "cuda/backend.hpp"
#include "cuda/launch.cuh"
#include "cuda/recurrent_crews.hpp"

namespace ocd::cuda {

/// The parameters of one launch.
template <class Loop>
struct Wave {
  Loop loop;
  Crews crews;
  int first_crew;
};

/// Waves follow each other on the stream, so they can use the same inboxes.
template <class Tile, class Shared, class Loop>
void launch_waves(const Context& context, void (*kernel)(Wave<Loop>), const Crews& crews,
                  const Loop& loop) {
  static_assert(sizeof(Shared) <= 99 * 1024, "A block may have this much on every card from sm_80");
  Backend(context).clear(ops::bytes_of(crews.arrivals));
  for (Index first = 0; first < crews.count; first += crews.per_wave) {
    launch(context, kernel,
           {.blocks = ops::min(crews.per_wave, crews.count - first) * Tile::kBlocks,
            .threads = Tile::kThreads,
            .cluster = Tile::kInGrid ? 1 : Tile::kBlocks,
            .shared_bytes = sizeof(Shared),
            .cooperative = Tile::kInGrid},
           {loop, crews, static_cast<int>(first)});
  }
}

}  // namespace ocd::cuda
