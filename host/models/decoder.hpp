// An LSTM decoder with attention. Its state is [context, hidden]. At each step:
//
//   hidden  = LSTM(embedding of the last token, last state)
//   context = attention(query from hidden)
//   scores  = output * [context, hidden]
//
// The output needs no bias: the context is an average of values that carry their layer norm's.
#pragma once

#include "host/models/pass.hpp"
#include "ops/model/attention.hpp"

namespace ocd {

enum class Attention : std::uint8_t { additive, location };

struct DecoderOptions {
  int embedding = 32;
  int hidden = 96;
  Attention attention = Attention::location;
  int attention_width = 32;
  int location_taps = 15;
};

class Decoder {
 public:
  class Pass;

  Decoder(ParameterTable& table, const DecoderOptions& options, Index value_width,
          Index vocabulary);

 private:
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
       View<const Real, 3> values, View<const std::int32_t, 1> lengths, Index capacity);

  /// These four are those of Policy. `backward` also returns the gradient of the values.
  void start();
  View<const Real, 2> step(const ops::Trajectory& trajectory, const ops::DecoderStep& at);
  View<Real, 3> scores() const { return scores_; }
  View<const float, 3> backward(const ops::Trajectory& trajectory, Index steps, float* gradient);

 private:
  /// A step's entry in an array of activations.
  template <class T>
  static View<T, 2> of_step(const View<T, 3>& history, Index step) {
    return history[step % history.shape[0]];
  }

  template <class T, int Rank>
  View<T, Rank> context_of(const View<T, Rank>& state) const {
    return state.slice(Rank - 1, 0, memory_.values.shape[2]);
  }

  template <class T, int Rank>
  View<T, Rank> hidden_of(const View<T, Rank>& state) const {
    return state.slice(Rank - 1, memory_.values.shape[2], carries_.shape[2]);
  }

  View<const Real, 2> matrix(const Parameter<2>& parameter) const {
    return parameter.in(context_.weights.working());
  }

  ops::AttentionStep attention(const ops::DecoderStep& at) const;
  void take_backward_memory(ops::Arena& arena, Index capacity);
  void step_backward(const ops::DecoderStep& at);
  void cell_gradients(const ops::Trajectory& trajectory, Index steps, float* gradient);
  void attention_gradients(Index steps, float* gradient);

  const Decoder& decoder_;
  PassContext context_;
  ops::AttentionMemory memory_;
  View<Real, 3> keys_;
  View<float, 2> table_;
  View<float, 2> products_;
  View<float, 3> energies_;
  // Entry s of these three is what step s starts from,
  View<Real, 3> states_;
  View<float, 3> carries_;
  View<float, 3> weights_;
  // and of these three what it works out.
  View<Real, 3> saved_;
  View<float, 3> queries_;
  View<Real, 3> scores_;

  ops::AttentionGradients d_attention_;
  View<float, 2> d_carries_;
  View<float, 3> d_energies_;
  View<float, 3> d_states_;  ///< Entry s is for what step s leaves.
  View<Real, 3> d_gates_;
  View<Real, 3> d_queries_;
  View<Real, 3> d_keys_;
  View<float, 3> d_values_;
  View<Real, 2> embedded_;
  View<float, 2> d_embedded_;
  View<float, 2> partials_;
};

}  // namespace ocd
