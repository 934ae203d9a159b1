// The three kernel families on a Device: the public functions on a GPU, and their general paths,
// instantiated here, on the CPU.
#include "host/device/device.hpp"
#include "ops/loss.hpp"
#include "ops/oracle_step.hpp"
#include "ops/recurrent_general.hpp"

namespace ocd {
namespace {

constexpr cpu::Backend kCpu;

RecurrentPlan plan_on_cpu(const RecurrentOptions& options, const RecurrentShape& shape) {
  ops::require(
      options.precision != Precision::bf16 && (options.strategy == RecurrentStrategy::automatic ||
                                               options.strategy == RecurrentStrategy::general),
      "options: the CPU expects float tensors and the general strategy");
  return ops::plan_general({options, shape});
}

void forward_on_cpu(const RecurrentOptions& options, const RecurrentInputs& inputs,
                    const RecurrentOutputs& outputs, Bytes workspace) {
  ops::require_type("inputs.sequences", inputs.sequences, RealType::fp32);
  ops::general_forward(kCpu,
                       {ops::checked_layer(options, inputs, outputs), inputs, outputs, workspace});
}

void backward_on_cpu(const RecurrentOptions& options, const RecurrentInputs& inputs,
                     const RecurrentOutputGradients& from, const RecurrentInputGradients& to,
                     Bytes workspace) {
  ops::require_type("inputs.sequences", inputs.sequences, RealType::fp32);
  ops::general_backward(
      kCpu, {ops::checked_layer(options, inputs, from, to), inputs, from, to.initial, workspace},
      to);
}

void loss_on_cpu(const ops::LossProblem& problem) {
  ops::require_type("logits", problem.logits, RealType::fp32);
  problem.check();
  cpu::Backend::for_each_row(problem.rows(), ops::GeneralLoss{problem});
}

}  // namespace

RecurrentPlan Device::plan_recurrent(const RecurrentOptions& options,
                                     const RecurrentShape& shape) const {
  return OCD_GPU_OR_CPU(ocd::plan_recurrent(context().limits(), options, shape),
                        plan_on_cpu(options, shape));
}

void Device::recurrent_forward(const RecurrentOptions& options, const RecurrentInputs& inputs,
                               const RecurrentOutputs& outputs, Bytes workspace) {
  OCD_GPU_OR_CPU(ocd::recurrent_forward(context(), options, inputs, outputs, workspace),
                 forward_on_cpu(options, inputs, outputs, workspace));
}

void Device::recurrent_backward(const RecurrentOptions& options, const RecurrentInputs& inputs,
                                const RecurrentOutputGradients& from,
                                const RecurrentInputGradients& to, Bytes workspace) {
  OCD_GPU_OR_CPU(ocd::recurrent_backward(context(), options, inputs, from, to, workspace),
                 backward_on_cpu(options, inputs, from, to, workspace));
}

std::size_t Device::oracle_workspace_bytes(const OracleShape& shape) {
  return ops::oracle_workspace_bytes(shape);
}

Index Device::oracle_state_width(Index reference_length) {
  return ops::oracle_state_width(reference_length);
}

void Device::optimal_completions(const OracleOptions& options, const Sequences& references,
                                 const Sequences& hypotheses, const OracleOutputs& outputs,
                                 Bytes workspace) {
  const auto fill = [](const ops::Band& band) { ops::general_fill(kCpu, band); };
  OCD_GPU_OR_CPU(
      ocd::optimal_completions(context(), options, references, hypotheses, outputs, workspace),
      ops::optimal_completions(kCpu, options, references, hypotheses, outputs, workspace, fill));
}

void Device::oracle_begin(const OracleOptions& options, const Sequences& references,
                          const OracleState& state, const Completions& completions) {
  OCD_GPU_OR_CPU(ocd::oracle_begin(context(), options, references, state, completions),
                 ops::oracle_begin(kCpu, options, references, state, completions));
}

void Device::oracle_advance(const OracleOptions& options, const Sequences& references,
                            View<const Token, 1> tokens, const OracleState& state,
                            const Completions& completions) {
  OCD_GPU_OR_CPU(ocd::oracle_advance(context(), options, references, tokens, state, completions),
                 ops::oracle_advance(kCpu, options, references, tokens, state, completions));
}

void Device::completion_costs(const OracleOptions& options, const Completions& completions,
                              View<float, 3> costs) {
  OCD_GPU_OR_CPU(ocd::completion_costs(context(), options, completions, costs),
                 ops::completion_costs(kCpu, options, completions, costs));
}

void Device::softmax_kl(const LossOptions& options, View<const Real, 3> logits,
                        const TargetSets& targets, const LossOutputs& outputs) {
  OCD_GPU_OR_CPU(ocd::softmax_kl(context(), options, logits, targets, outputs),
                 loss_on_cpu({options, logits, targets, outputs}));
}

}  // namespace ocd
