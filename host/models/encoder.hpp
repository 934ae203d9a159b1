// A stack of bidirectional recurrent layers, each followed by layer norm and dropout.
#pragma once

#include <ocd/recurrent.hpp>

#include <vector>

#include "host/models/pass.hpp"
#include "ops/model/layer_norm.hpp"

namespace ocd {

struct EncoderOptions {
  Cell cell = Cell::lstm;
  int layers = 2;
  int hidden = 64;  ///< In each direction.
  float dropout = 0;
};

class Encoder {
 public:
  class Pass;

  Encoder(ParameterTable& table, const EncoderOptions& options, Index input_width,
          bool general_only);

  Index width() const { return Index{2} * options_.hidden; }

 private:
  struct Layer {
    Parameter<3> input;
    Parameter<3> recurrent;
    Parameter<2> input_bias;
    Parameter<2> recurrent_bias;
    Parameter<2> norm;
  };

  EncoderOptions options_;
  RecurrentStrategy strategy_;
  std::vector<Layer> layers_;
};

class Encoder::Pass {
 public:
  /// `input` is [T, B, input width].
  Pass(ops::Arena& arena, const Encoder& encoder, const PassContext& context,
       View<const Real, 3> input, View<const std::int32_t, 1> lengths);

  /// [B, T, width]: batch-major, as attention reads it. Padding is 0.
  View<const Real, 3> output() const { return layers_.back().output.transposed(); }

  void forward();

  /// `d_output` is shaped as `output()`.
  void backward(View<const Real, 3> d_output, float* gradient);

 private:
  struct Activations {
    RecurrentInputs inputs;
    RecurrentOutputs states;
    ops::LayerNorm norm;
    View<Real, 3> output;
  };

  const Encoder& encoder_;
  PassContext context_;
  RecurrentOptions options_;
  std::vector<Activations> layers_;
  Bytes workspace_;
  View<Real, 3> d_states_;
  View<Real, 3> d_inputs_;
  View<float, 3> d_affine_terms_;
  View<float, 2> partials_;
};

}  // namespace ocd
