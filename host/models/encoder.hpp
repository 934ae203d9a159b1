// A stack of bidirectional recurrent layers, each followed by layer norm and dropout, and
// optionally joined by projections.
#pragma once

#include <ocd/recurrent.hpp>

#include <optional>
#include <vector>

#include "host/models/projection.hpp"
#include "ops/model/layer_norm.hpp"

namespace ocd {

struct EncoderOptions {
  Cell cell = Cell::lstm;
  int layers = 2;
  int hidden = 64;  ///< In each direction.
  float dropout = 0;
  int projection = 0;  ///< Its width, or 0 for none.
  int norm_group = 8;  ///< Utterances that share batch norm's statistics.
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
    std::optional<Projection> projection;
  };

  EncoderOptions options_;
  RecurrentStrategy strategy_;
  std::vector<Layer> layers_;
};

class Encoder::Pass {
 public:
  /// `input` is [T, B, input width], and `through` says whether it needs a gradient.
  Pass(ops::Arena& arena, const Encoder& encoder, const PassContext& context,
       View<const Real, 3> input, View<const std::int32_t, 1> lengths, bool through);

  /// [B, T, width]: batch-major, as attention reads it. Padding is 0.
  View<const Real, 3> output() const { return layers_.back().output.transposed(); }

  void forward();

  /// `d_output` is shaped as `output()`. Returns the input's gradient, if it needs one.
  View<const Real, 3> backward(View<const Real, 3> d_output, float* gradient);

 private:
  struct Activations {
    RecurrentInputs inputs;
    RecurrentOutputs states;
    ops::LayerNorm norm;
    View<Real, 3> output;
    std::optional<Projection::Pass> projection;
  };

  const Encoder& encoder_;
  PassContext context_;
  RecurrentOptions options_;
  bool through_;
  std::vector<Activations> layers_;
  Bytes workspace_;
  View<Real, 3> d_states_;
  RealPointer<Real> d_inputs_;  ///< Room for the widest layer's.
  View<float, 3> d_affine_terms_;
  View<float, 2> partials_;
};

}  // namespace ocd
