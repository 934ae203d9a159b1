// How the cluster strategy cuts a recurrent layer up, and its two launchers.
#pragma once

#include <ocd/context.hpp>

#include <cstddef>
#include <iterator>
#include <utility>

#include "ops/recurrent_layer.hpp"

namespace ocd::cuda {

/// A cluster of `blocks` blocks runs layers of up to `width` units. Narrower ones are padded
/// inside.
struct Tiling {
  int width;
  int blocks;
};

/// A layer takes the first row that fits it and the card, so each width's fastest comes first.
constexpr Tiling kTilings[] = {
    {64, 1},  {64, 2},  {64, 4},  {128, 4},  {128, 1}, {128, 2},  {128, 8},
    {192, 4}, {256, 8}, {256, 4}, {256, 16}, {384, 8}, {384, 12},
};

constexpr Index kMaxClusterBatch = 1 << 19;

/// Calls `use` with the index of a row of kTilings as a compile-time constant.
template <class Use>
void with_tiling(std::size_t row, const Use& use) {
  [&]<std::size_t... Rows>(std::index_sequence<Rows...>) {
    ((row == Rows ? use(std::integral_constant<std::size_t, Rows>{}) : void()), ...);
  }(std::make_index_sequence<std::size(kTilings)>{});
}

void cluster_forward_loop(const Context& context, std::size_t tiling, const ops::ForwardLoop& loop);
void cluster_backward_loop(const Context& context, std::size_t tiling,
                           const ops::BackwardLoop& loop);

}  // namespace ocd::cuda
