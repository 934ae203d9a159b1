// The primitives of ops/primitives.hpp on a CPU: oneDNN's GEMM, OpenMP's threads, vectorised loops.
#pragma once

#include <omp.h>

#include <algorithm>
#include <exception>

#include "ops/primitives.hpp"

namespace ocd::cpu {

class Team {
 public:
  template <int Size>
  static std::uint8_t* scratch() {
    thread_local std::uint8_t bytes[Size];
    return bytes;
  }

  template <class F>
  void for_each(Index count, const F& f) const {
#pragma omp simd
    for (int i = 0; i < static_cast<int>(count); ++i) {
      f(i);
    }
  }

  template <class F>
  float sum(Index count, const F& f) const {
    return reduce(count, f, 0, [](float one, float other) { return one + other; });
  }

  template <class F>
  float max(Index count, const F& f) const {
    return reduce(count, f, -ops::kInfinity,
                  [](float one, float other) { return ops::max(one, other); });
  }

  template <class F>
  int argmax(Index count, const F& f) const {
    float largest = -ops::kInfinity;
    int where = 0;
    for (int i = 0; i < static_cast<int>(count); ++i) {
      if (const float value = f(i); value > largest) {
        largest = value;
        where = i;
      }
    }
    return where;
  }

  template <class F, class Out>
  void sum_columns(Index rows, Index columns, const F& f, const Out& out) const {
    const auto sum_strip = [&](int first, int width) {
      float totals[kStrip] = {};
      for (int i = 0; i < static_cast<int>(rows); ++i) {
        for_each(width, [&](int j) { totals[j] += f(i, first + j); });
      }
      for_each(width, [&](int j) { out(first + j, totals[j]); });
    };
    int first = 0;
    for (; first + kStrip <= columns; first += kStrip) {
      sum_strip(first, kStrip);  // With a constant width, the totals stay in registers.
    }
    if (first < columns) {
      sum_strip(first, static_cast<int>(columns) - first);
    }
  }

  template <class F>
  void for_each_part(Index count, const F& f) const {
    for (int i = 0; i < static_cast<int>(count); ++i) {
      f(*this, i);
    }
  }

  template <class F>
  void once(const F& f) const {
    f();
  }

  void sync() const {}

 private:
  static constexpr int kStrip = 32;

  /// Keeps kStrip running results, enough to hide the latency of a vector addition, then folds
  /// them.
  template <class F, class Combine>
  float reduce(Index count, const F& f, float identity, const Combine& combine) const {
    float parts[kStrip];
    for_each(kStrip, [&](int j) { parts[j] = identity; });
    const auto add_strip = [&](int first, int width) {
      for_each(width, [&](int j) { parts[j] = combine(parts[j], f(first + j)); });
    };
    int first = 0;
    for (; first + kStrip <= count; first += kStrip) {
      add_strip(first, kStrip);
    }
    add_strip(first, static_cast<int>(count) - first);
#pragma GCC unroll 8
    for (int half = kStrip / 2; half > 0; half /= 2) {
      for_each(half, [&](int j) { parts[j] = combine(parts[j], parts[half + j]); });
    }
    return parts[0];
  }
};

/// Inside `split`, every primitive stays on the calling thread.
class Backend {
 public:
  static void gemm(const ops::Gemm& gemm);
  static void clear(Bytes bytes);
  static Index longest(const View<const std::int32_t, 1>& lengths, Index padded);

  template <class Op>
  static void for_each_row(Index rows, const Op& op) {
    if (rows <= 1 || omp_in_parallel() != 0) {
      run_rows(op, {0, rows});
      return;
    }
#pragma omp parallel
    run_rows(op, share(rows, omp_get_thread_num(), omp_get_num_threads()));
  }

  /// Threads divide the groups before the rows, since a group has weights of its own.
  template <class Work>
  static void split(Index groups, Index rows, const Work& work) {
    const Index parts =
        std::clamp<Index>(omp_get_max_threads() / groups, 1, std::max<Index>(rows, 1));
    std::exception_ptr failure;
#pragma omp parallel for schedule(static)
    for (Index task = 0; task < groups * parts; ++task) {
      try {
        work(ops::Range{task / parts, 1}, share(rows, task % parts, parts));
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) {
      std::rethrow_exception(failure);
    }
  }

 private:
  static ops::Range share(Index count, Index part, Index parts) {
    const Index first = count * part / parts;
    return {first, count * (part + 1) / parts - first};
  }

  /// Loops vectorise only when all that they call is inlined.
  template <class Op>
  [[gnu::flatten, gnu::noinline]] static void run_rows(const Op& op, ops::Range rows) {
    for (Index row = rows.first; row < rows.first + rows.count; ++row) {
      op(Team{}, row);
    }
  }
};

}  // namespace ocd::cpu
