// An LSTM decoder with attention. Its state is [context, hidden]. At each step:
//
//   hidden  = LSTM(embedding of the last token, last state)
//   context = attention(query from hidden)
//   scores  = output * [context, hidden]
//
// The output needs no bias: the context is an average of values that carry their layer norm's.
#pragma once

#include "host/models/pass.hpp"
#include "ops/model/decoder_loop.hpp"
#include "ops/model/roll_in.hpp"

namespace ocd {

enum class Attention : std::uint8_t { additive, location };

struct DecoderOptions {
  int embedding = 32;
  int hidden = 96;
  Attention attention = Attention::location;
  int attention_width = 32;
  int location_taps = 15;
};

/// The rows that a pass decodes.
struct DecoderRows {
  Index capacity = 0;          ///< The most steps that any will take.
  int copies = 1;              ///< Neighbouring rows that share each example's encoding.
  bool keeps_history = false;  ///< As a pass that trains does in any case.
};

/// Which of a pass's loops have run as persistent kernels.
struct FusedLoops {
  bool forward = false;
  bool backward = false;
};

class Decoder {
 public:
  class Pass;

  Decoder(ParameterTable& table, const DecoderOptions& options, Index value_width, Index vocabulary,
          bool general_only);

 private:
  bool general_only_;
  Parameter<2> embedding_;
  Parameter<2> input_;
  Parameter<2> recurrent_;
  Parameter<1> bias_;
  Parameter<2> key_;
  Parameter<2> query_;
  Parameter<1> scorer_;
  Parameter<2> filter_;
  Parameter<2> output_;
};

/// A training pass keeps every step's activations, so that the roll-in is also the forward pass.
/// Any other keeps two steps in turn.
class Decoder::Pass {
 public:
  /// `values` is [B, T, value width], with 0 in the padding.
  Pass(ops::Arena& arena, const Decoder& decoder, const PassContext& context,
       View<const Real, 3> values, View<const std::int32_t, 1> lengths, const DecoderRows& rows);

  /// These six are those of Policy. `backward` also returns the gradient of the values.
  void start();
  View<const Real, 2> step(const ops::Trajectory& trajectory, const ops::DecoderStep& at);
  void gather(View<const std::int32_t, 1> sources, const ops::DecoderStep& at);
  bool take_all_steps(const ops::Chooser& chooser, const ops::FusedExpert& expert);
  View<Real, 3> scores() const { return loop_.scores; }
  View<float, 3> backward(const ops::Trajectory& trajectory, Index steps, float* gradient);

  View<const float, 3> attention_weights() const {
    return loop_.weights.slice(0, 1, loop_.scores.shape[0]);
  }

  FusedLoops fused_loops() const { return fused_; }

 private:
  /// A step's entry in an array of activations.
  template <class T>
  static View<T, 2> of_step(const View<T, 3>& history, Index step) {
    return history[step % history.shape[0]];
  }

  template <class T, int Rank>
  View<T, Rank> context_of(const View<T, Rank>& state) const {
    return state.slice(Rank - 1, 0, loop_.memory.values.shape[2]);
  }

  template <class T, int Rank>
  View<T, Rank> hidden_of(const View<T, Rank>& state) const {
    return state.slice(Rank - 1, loop_.memory.values.shape[2], loop_.carries.shape[2]);
  }

  View<const Real, 2> matrix(const Parameter<2>& parameter) const {
    return parameter.in(context_.weights.working());
  }

  ops::AttentionStep attention(const ops::DecoderStep& at) const;
  void take_backward_memory(ops::Arena& arena, Index capacity);
  void step_backward(const ops::DecoderStep& at, const ops::AttentionGradients& sums);
  void general_backward_loop(const ops::Trajectory& trajectory, Index steps);
  void cell_gradients(const ops::Trajectory& trajectory, Index steps, float* gradient);
  void attention_gradients(Index steps, Index summed_rows, float* gradient);

  const Decoder& decoder_;
  PassContext context_;
  FusedLoops fused_;
  ops::DecoderLoop loop_{};
  ops::DecoderLoopGradients d_;
  View<Real, 3> keys_;
  // The general loops' own.
  View<float, 2> products_;
  View<float, 3> energies_;
  View<float, 2> d_carries_;
  View<float, 3> d_energies_;
  // For the gradients after the loop.
  View<Real, 3> d_keys_;
  View<float, 3> d_values_;
  View<Real, 2> embedded_;
  View<float, 2> d_embedded_;
  View<float, 2> partials_;
};

}  // namespace ocd
