// A bidirectional layer on cuDNN's RNN API: the peer of the recurrent kernels.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <memory>

#include "bench/case.hpp"
#include "bench/recurrent_workloads.hpp"

namespace ocd::bench {

/// How the batch reaches cuDNN. Rearranging it, before and after, is never timed.
enum class CudnnLayout : std::uint8_t {
  padded,  ///< As it is.
  packed,  ///< Sorted by length, with no padding.
  /// Two one-way calls on two streams, the second on reversed sequences. They run through the
  /// padding, so the persistent algorithms, which refuse ragged lengths, can serve them too.
  paired,
};

struct CudnnVariant {
  cudnnRNNAlgo_t algorithm = CUDNN_RNN_ALGO_STANDARD;
  Format format = Format::bf16;
  CudnnLayout layout = CudnnLayout::padded;
};

/// This and the trial throw Unsupported where cuDNN refuses the variant.
std::unique_ptr<Trial> make_cudnn_trial(const RecurrentWorkload& workload,
                                        const CudnnVariant& variant);

}  // namespace ocd::bench
