// What a general path may ask of a back end, and the small operations that follow from it.
//
// A back end has:
//
//   gemm(Gemm)                 a batch of matrix products
//   for_each_row(rows, op)     calls op(team, row) for every row, in any order
//   clear(Bytes)               zeroes memory
//   split(groups, rows, work)  calls work(groups, rows) on disjoint Ranges that cover them all:
//                              one for each CPU thread, or the whole rectangle on a GPU
//   longest(lengths, padded)   a bound on the lengths: exact on a CPU, and `padded` on a GPU,
//                              which reads nothing back
//
// A row operation is a copyable struct whose `kTeam` says how many GPU threads share a row: 1, a
// warp or a block. On a CPU the team is one thread, and its loops are vectorised. The whole team
// makes each of these calls:
//
//   for_each(n, f)             f(i) for each i in 0..n-1, independently
//   sum(n, f), max(n, f)       reduces f(i), and gives every member the result
//   argmax(n, f)               the first i with the largest f(i)
//   sum_columns(m, n, f, out)  out(j, sum over i < m of f(i, j)) for each j in 0..n-1
//   for_each_part(n, f)        f(part, i) for each i, where `part` is a smaller team
//   scratch<N>()               N bytes that a block's members share, not initialised
//   once(f)                    f() by one member
//   sync()                     makes the members' writes so far visible to each other
//
// Loops of one team over the same n give each i to the same member, so they need no sync between
// them. Every sum has a fixed order.
#pragma once

#include <ocd/view.hpp>

#include <cstdint>

#include "ops/arena.hpp"
#include "ops/math.hpp"

namespace ocd::ops {

constexpr int kThread = 1;
constexpr int kWarp = 32;

struct Range {
  Index first = 0;
  Index count = 0;
};

template <class T, int Rank>
View<T, Rank> slice(const View<T, Rank>& view, int axis, Range range) {
  return view.slice(axis, range.first, range.count);
}

/// Every `period`-th entry of the first axis, from `first`.
template <class T, int Rank>
View<T, Rank> every(const View<T, Rank>& view, Index period, Index first = 0) {
  View<T, Rank> some = view.slice(0, first, 0);
  some.shape[0] = view.shape[0] / period;
  some.strides[0] *= period;
  return some;
}

/// [T, B, W] as [T * B, W]. The first two axes must be dense in each other.
template <class T>
View<T, 2> flatten(const View<T, 3>& view) {
  const Index stride = view.shape[1] == 1 ? view.strides[0] : view.strides[1];
  return {view.data, {view.shape[0] * view.shape[1], view.shape[2]}, {stride, 1}};
}

/// A dense array as a matrix of `width` columns.
template <class T, int Rank>
View<T, 2> as_rows(const View<T, Rank>& dense, Index width) {
  return {dense.data, {dense.size() / width, width}};
}

template <class T, int Rank>
Bytes bytes_of(const View<T, Rank>& dense) {
  if constexpr (std::is_same_v<T, Real>) {
    return {dense.data.address(),
            static_cast<std::size_t>(dense.size() * size_of(dense.data.type()))};
  } else {
    return {dense.data, dense.size() * sizeof(T)};
  }
}

/// The log of the sum of exp(f(i)), of which at least one is positive.
template <class Team, class F>
OCD_HOST_DEVICE float log_sum_exp(Team team, Index count, const F& f) {
  const float highest = team.max(count, f);
  return highest + logf(team.sum(count, [&](int i) { return exp(f(i) - highest); }));
}

/// A matrix, or a batch of them, in which one of the last two axes is dense.
template <class T>
struct Matrices : View<T, 3> {
  template <class U>
  Matrices(const View<U, 3>& batch) : View<T, 3>(batch) {}
  template <class U>
  Matrices(const View<U, 2>& one)
      : View<T, 3>(one.data, {1, one.shape[0], one.shape[1]}, {0, one.strides[0], one.strides[1]}) {
  }

  /// How a row-major BLAS names this layout.
  bool is_transposed() const {
    return this->strides[2] != 1 || (this->shape[1] > 1 && this->strides[1] < this->shape[2]);
  }
  Index leading_dimension() const {
    return is_transposed() ? max(this->strides[2], this->shape[1])
                           : max(this->strides[1], this->shape[2]);
  }
};

/// product = left * right, or product += left * right. The operands have one type, the product has
/// theirs or is float, and its rows are dense. No extent is 0.
struct Gemm {
  Matrices<Real> product;
  Matrices<const Real> left;
  Matrices<const Real> right;
  bool accumulate = false;
};

/// Copies rows, converting their type. An absent source gives zeros, and so does padding.
struct CopyRows {
  static constexpr int kTeam = 128;

  View<const Real, 3> from;  ///< [T, B, W]
  View<Real, 3> to;
  View<const std::int32_t, 1> lengths;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index step = row / to.shape[1];
    const Index sequence = row % to.shape[1];
    const auto out = to[step][sequence].data;
    if (!from || step >= length_of(lengths, sequence, to.shape[0])) {
      team.for_each(to.shape[2], [&](int i) { out[i] = 0.0F; });
      return;
    }
    const auto in = from[step][sequence].data;
    team.for_each(to.shape[2], [&](int i) { out[i] = static_cast<float>(in[i]); });
  }
};

template <class Backend>
void copy_rows(Backend& backend, const CopyRows& copy) {
  if (copy.to) {
    backend.for_each_row(copy.to.shape[0] * copy.to.shape[1], copy);
  }
}

/// The BLAS leaves the product alone when there is nothing to sum over; this zeroes it.
template <class Backend>
void multiply(Backend& backend, const Gemm& gemm) {
  if (gemm.product.size() > 0 && gemm.left.shape[2] > 0) {
    backend.gemm(gemm);
  } else if (!gemm.accumulate) {
    copy_rows(backend, {.to = gemm.product});
  }
}

/// Sums tiles of `from`, each a band of rows and a strip of columns, into one row of `to` a band.
struct SumTiles {
  static constexpr int kTeam = 256;
  static constexpr int kStrip = 64;

  View<const Real, 2> from;
  View<float, 2> to;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index tile) const {
    const Index strips = ceil_div(from.shape[1], kStrip);
    const Index band = tile / strips;
    const Index column = tile % strips * kStrip;
    const Index first = from.shape[0] * band / to.shape[0];
    const Index last = from.shape[0] * (band + 1) / to.shape[0];
    const Index stride = from.strides[0];
    const auto in = from.data + (first * stride + column);
    float* const out = to[band].data + column;
    team.sum_columns(
        last - first, min<Index>(kStrip, from.shape[1] - column),
        [&](int i, int j) -> float { return in[i * stride + j]; },
        [&](int j, float sum) { out[j] = sum; });
  }
};

/// Room for the partial sums of up to `columns` columns.
inline View<float, 2> take_column_partials(Arena& arena, Index columns) {
  constexpr Index kBands = 64;
  return arena.take<float>({kBands, columns});
}

/// totals[j] = sum over i of from[i][j].
template <class Backend>
void sum_columns(Backend& backend, View<const Real, 2> from, float* totals,
                 View<float, 2> partials) {
  constexpr Index kBandRows = 128;
  const Index columns = from.shape[1];
  const Index strips = ceil_div(columns, SumTiles::kStrip);
  const Index bands = min(partials.shape[0], from.shape[0] / kBandRows);
  if (bands > 1) {
    const View<float, 2> sums(partials.data, {bands, columns});
    backend.for_each_row(bands * strips, SumTiles{from, sums});
    from = sums;
  }
  backend.for_each_row(strips, SumTiles{from, {totals, {1, columns}}});
}

}  // namespace ocd::ops
