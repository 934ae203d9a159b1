// How the persistent strategies cut a recurrent layer up.
#pragma once

#include <ocd/recurrent.hpp>

#include <cstddef>
#include <iterator>
#include <utility>

#include "ops/recurrent_layer.hpp"

namespace ocd::cuda {

/// A *crew* of `blocks` blocks holds one direction's weights for up to `width` units, and takes
/// `groups` groups of 8 sequences through time. It is a cluster, or part of a cooperative grid.
/// Narrower layers are padded inside.
struct Tiling {
  RecurrentStrategy strategy;
  int width;
  int blocks;
  int groups = 1;

  Index crews(const ops::RecurrentLayer& layer) const {
    return layer.directions * ops::ceil_div(layer.batch, groups * ops::kSequenceGroup);
  }
};

/// A layer takes the first row that fits it and the card, so each width's fastest comes first.
/// An LSTM's weights take width / (2 groups) registers of each thread, of which 192 is the most.
constexpr Tiling kTilings[] = {
    {RecurrentStrategy::cluster, 64, 1},    {RecurrentStrategy::cluster, 64, 2},
    {RecurrentStrategy::cluster, 64, 4},    {RecurrentStrategy::cluster, 128, 4},
    {RecurrentStrategy::cluster, 128, 1},   {RecurrentStrategy::cluster, 128, 2},
    {RecurrentStrategy::cluster, 128, 8},   {RecurrentStrategy::cluster, 192, 4},
    {RecurrentStrategy::cluster, 256, 8},   {RecurrentStrategy::cluster, 256, 4},
    {RecurrentStrategy::cluster, 256, 16},  {RecurrentStrategy::cluster, 384, 8},
    {RecurrentStrategy::cluster, 384, 12},  {RecurrentStrategy::cluster, 512, 16, 2},
    {RecurrentStrategy::grid, 128, 8, 2},   {RecurrentStrategy::grid, 256, 8, 2},
    {RecurrentStrategy::grid, 384, 24, 2},  {RecurrentStrategy::grid, 512, 16, 2},
    {RecurrentStrategy::grid, 512, 32, 4},  {RecurrentStrategy::grid, 768, 48, 4},
    {RecurrentStrategy::grid, 1024, 64, 4},
};

/// `automatic` leaves larger batches to the general strategy: a grid's crews then take many turns,
/// while the GEMM of a step is large enough to fill the card.
constexpr Index kMaxAutomaticGridBatch = 256;

/// Batch times width stays under this, so that a step through time fits an int in every array.
constexpr Index kMaxStepUnits = 1 << 28;

/// Calls `use` with the index of a row of kTilings as a compile-time constant.
template <class Use>
void with_tiling(std::size_t row, const Use& use) {
  [&]<std::size_t... Rows>(std::index_sequence<Rows...>) {
    ((row == Rows ? use(std::integral_constant<std::size_t, Rows>{}) : void()), ...);
  }(std::make_index_sequence<std::size(kTilings)>{});
}

}  // namespace ocd::cuda
