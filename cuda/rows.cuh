// Runs any row operation of ops/ as a kernel.
#pragma once

#include "cuda/backend.hpp"
#include "cuda/launch.cuh"
#include "cuda/teams.cuh"

namespace ocd::cuda {

/// A team that is smaller than a block shares its block with other rows.
template <class Op>
constexpr int kRowThreads = Op::kTeam > kWarp ? Op::kTeam : 128;

template <class Op>
struct Rows {
  Op op;
  Index count;
};

template <class Op>
__global__ void __launch_bounds__(kRowThreads<Op>, 1)
    rows_kernel(const __grid_constant__ Rows<Op> rows) {
  const Index row = Index{blockIdx.x} * (kRowThreads<Op> / Op::kTeam) + threadIdx.x / Op::kTeam;
  if (row >= rows.count) {
    return;
  }
  if constexpr (Op::kTeam == ops::kThread) {
    rows.op(SoloThread{}, row);
  } else {
    rows.op(Team<Op::kTeam>{}, row);
  }
}

template <class Op>
void Backend::for_each_row(Index rows, const Op& op) const {
  launch(context_, rows_kernel<Op>,
         {ops::ceil_div(rows, kRowThreads<Op> / Op::kTeam), kRowThreads<Op>}, {op, rows});
}

}  // namespace ocd::cuda
