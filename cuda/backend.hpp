// The primitives of ops/primitives.hpp on a GPU.
#pragma once

#include <ocd/context.hpp>

#include "ops/primitives.hpp"

namespace ocd::cuda {

class Backend {
 public:
  explicit Backend(const Context& context, Precision precision = Precision::fp32)
      : context_(context), precision_(precision) {}

  const Context& context() const { return context_; }

  /// Products of float operands use TF32 unless the precision is fp32.
  void gemm(const ops::Gemm& gemm) const;

  void clear(Bytes bytes) const;

  /// Defined in rows.cuh. Host code may call it for any operation that some .cu file instantiates.
  template <class Op>
  void for_each_row(Index rows, const Op& op) const;

  template <class Work>
  static void split(Index groups, Index rows, const Work& work) {
    work(ops::Range{0, groups}, ops::Range{0, rows});
  }

  static Index longest(const View<const std::int32_t, 1>& /*lengths*/, Index padded) {
    return padded;
  }

 private:
  Context context_;
  Precision precision_;
};

}  // namespace ocd::cuda
