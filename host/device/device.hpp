// The one place that chooses between the CPU and a GPU. Everything above it runs on either.
#pragma once

#include <ocd/kernels.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "host/device/buffer.hpp"
#include "host/device/cpu_backend.hpp"
#include "ops/primitives.hpp"

#if OCD_WITH_CUDA
#include "cuda/backend.hpp"
#endif

/// Picks an expression by the device. In a build without CUDA the first is never compiled.
#if OCD_WITH_CUDA
#define OCD_GPU_OR_CPU(on_gpu, on_cpu) (gpu_ ? (on_gpu) : (on_cpu))
#else
#define OCD_GPU_OR_CPU(on_gpu, on_cpu) (on_cpu)
#endif

namespace ocd {

enum class DeviceKind : std::uint8_t { cpu, cuda };

class Gpu;

namespace ops {
struct Chooser;
struct ConvLstmLoop;
struct DecoderLoop;
struct DecoderLoopGradients;
struct FusedExpert;
}  // namespace ops

/// Work runs in the order it is given. A Device is also a back end in the sense of
/// ops/primitives.hpp.
class Device {
 public:
  static bool cuda_available();

  /// The CPU computes in fp32 whatever the precision asked for.
  explicit Device(DeviceKind kind, Precision precision = Precision::fp32);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  std::string name() const;
  Precision precision() const { return precision_; }
  RealType real_type() const;

  // Memory and order.

  Buffer allocate(std::size_t bytes);
  /// These two wait for earlier work, and are complete when they return.
  void upload(void* to, const void* from, std::size_t bytes);
  void download(void* to, const void* from, std::size_t bytes);
  void synchronize();

  template <class T>
  Buffer copy_of(std::span<const T> values) {
    Buffer buffer = allocate(values.size_bytes());
    upload(buffer.data(), values.data(), values.size_bytes());
    return buffer;
  }

  template <class T, int Rank>
  std::vector<std::remove_const_t<T>> download(const View<T, Rank>& dense) {
    std::vector<std::remove_const_t<T>> values(dense.size());
    download(values.data(), dense.data, values.size() * sizeof(T));
    return values;
  }

  /// Lets `fill` write host memory that then reaches `to`, after earlier work. On a GPU the host
  /// runs ahead, so that one batch is gathered while another trains. Feeds up to the size last
  /// reserved allocate nothing.
  void feed(Bytes to, const std::function<void(Bytes)>& fill);
  void reserve_feed(std::size_t bytes);

  /// Does `work`. A GPU captures it in `graph` the first time, and from then on launches the graph
  /// without calling it.
  void replay(Graph& graph, const std::function<void()>& work);

  /// How far to pad an extent of a batch. A GPU has a graph for each shape, so it rounds up to one
  /// of four sizes an octave. The CPU does not pad.
  Index padded(Index extent) const;

  // Primitives.

  void gemm(const ops::Gemm& gemm);
  void clear(Bytes bytes);
  Index longest(const View<const std::int32_t, 1>& lengths, Index padded) const;

  /// A GPU runs only operations that a file in cuda/ instantiates; any other fails to link.
  template <class Op>
  void for_each_row(Index rows, const Op& op) {
    OCD_GPU_OR_CPU(backend().for_each_row(rows, op), cpu::Backend::for_each_row(rows, op));
  }

  template <class Work>
  void split(Index groups, Index rows, const Work& work) {
    OCD_GPU_OR_CPU(cuda::Backend::split(groups, rows, work),
                   cpu::Backend::split(groups, rows, work));
  }

  // The operations of include/ocd, less their context. The CPU has only the general strategies.

  RecurrentPlan plan_recurrent(const RecurrentOptions& options, const RecurrentShape& shape) const;
  void recurrent_forward(const RecurrentOptions& options, const RecurrentInputs& inputs,
                         const RecurrentOutputs& outputs, Bytes workspace);
  void recurrent_backward(const RecurrentOptions& options, const RecurrentInputs& inputs,
                          const RecurrentOutputGradients& from, const RecurrentInputGradients& to,
                          Bytes workspace);
  static std::size_t oracle_workspace_bytes(const OracleShape& shape);
  static Index oracle_state_width(Index reference_length);
  void optimal_completions(const OracleOptions& options, const Sequences& references,
                           const Sequences& hypotheses, const OracleOutputs& outputs,
                           Bytes workspace);
  void oracle_begin(const OracleOptions& options, const Sequences& references,
                    const OracleState& state, const Completions& completions);
  void oracle_advance(const OracleOptions& options, const Sequences& references,
                      View<const Token, 1> tokens, const OracleState& state,
                      const Completions& completions);
  void completion_costs(const OracleOptions& options, const Completions& completions,
                        View<float, 3> costs);
  void softmax_kl(const LossOptions& options, View<const Real, 3> logits, const TargetSets& targets,
                  const LossOutputs& outputs);

  // A model's loops as persistent kernels. Each returns false, having done nothing, unless it fits.

  bool fused_conv_lstm_forward(const ops::ConvLstmLoop& loop, View<Real, 3> output);
  bool fused_conv_lstm_backward(const ops::ConvLstmLoop& loop, View<const Real, 3> d_output);

  bool fused_decoder_forward(const ops::DecoderLoop& loop, const ops::Chooser& chooser,
                             const ops::FusedExpert& expert);
  bool fused_decoder_backward(const ops::DecoderLoop& loop, View<const std::int32_t, 1> steps,
                              const ops::DecoderLoopGradients& to);

#if OCD_WITH_CUDA
  /// Only for a GPU.
  const Context& context() const { return backend().context(); }
#endif

 private:
#if OCD_WITH_CUDA
  const cuda::Backend& backend() const;
#endif

  std::shared_ptr<Gpu> gpu_;  ///< Null for the CPU. Shared only so that Gpu may stay incomplete.
  Precision precision_;
};

}  // namespace ocd
