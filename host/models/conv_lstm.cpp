#include "ops/model/conv_lstm.hpp"

#include "host/models/front_end_layer.hpp"

namespace ocd {
namespace {

class ConvLstm final : public FrontEnd::Layer {
 public:
  ConvLstm(ParameterTable& table, Index bands, Index inputs, Index hidden, bool general_only)
      : Layer({}, bands, inputs), hidden_(hidden), general_only_(general_only) {
    const Index gates = ops::Lstm::kGates * hidden;
    const Index state = ops::Window::kBands * hidden;
    input_ = table.add("conv_lstm.weight_ih", {2 * gates, patch_width()}, fan_in_range(state));
    recurrent_ = table.add("conv_lstm.weight_hh", {2, state, gates}, fan_in_range(state));
    bias_ = table.add("conv_lstm.bias", {2, gates}, fan_in_range(state));
  }

  std::unique_ptr<FrontEnd::LayerPass> plan(ops::Arena& arena, const PassContext& context,
                                            const FeatureMap& input, bool through) const override {
    return std::make_unique<Pass>(arena, *this, context, input, through);
  }

 private:
  class Pass;

  Index hidden_;
  bool general_only_;
  Parameter<2> input_;
  Parameter<3> recurrent_;
  Parameter<2> bias_;

  class Pass final : public FrontEnd::LayerPass {
   public:
    Pass(ops::Arena& arena, const ConvLstm& layer, const PassContext& context,
         const FeatureMap& input, bool through)
        : LayerPass(arena, layer, context, input, through), layer_(layer) {
      const RealType type = context.device.real_type();
      const auto [steps, batch, width] = input.values.shape;
      const int bands = layer.patches().bands;
      const Index units = 2 * layer.hidden_ * bands;
      const Index gates = layer.bias_.shape[1];
      loop_ = {lengths(),
               bands,
               static_cast<int>(layer.hidden_),
               layer.recurrent_.in(context.weights.master()),
               layer.bias_.in(context.weights.master()),
               arena.take(type, {steps, batch, ops::Lstm::kGates * units}),
               arena.take(type, {steps, batch, ops::Window::kBands * units}),
               arena.take<float>({steps, batch, units}),
               arena.take<float>({batch, units}),
               arena.take<float>({batch, ops::Lstm::kGates * units})};
      output_ = arena.take(type, {steps, batch, units});
      transposed_ = arena.take<float>({Index{2} * ops::Window::kBands, gates, layer.hidden_});
      partials_ = ops::take_column_partials(arena, 2 * gates);
    }

    View<const Real, 3> output() const override { return output_; }

   private:
    View<Real, 2> gate_rows() const { return ops::as_rows(loop_.gates, layer_.input_.shape[0]); }
    View<Real, 2> patch_rows() const { return ops::as_rows(patches(), layer_.patch_width()); }

    /// [2, positions, width] from [T, B, F * 2 * width].
    static View<Real, 3> by_direction(const View<Real, 3>& both, Index width) {
      return View<Real, 3>(both.data, {both.size() / (2 * width), 2, width}).transposed();
    }

    void forward_from_patches() override {
      Device& device = context().device;
      const Weights& weights = context().weights;
      device.gemm({gate_rows(), patch_rows(), layer_.input_.in(weights.working()).transposed()});
      device.clear(ops::bytes_of(loop_.previous));
      if (layer_.general_only_ || !device.fused_conv_lstm_forward(loop_, output_)) {
        device.for_each_row(loop_.walks(), ops::ConvLstmForward{loop_, output_});
      }
    }

    void backward_to_patches(View<const Real, 3> d_output, float* gradient, bool through) override {
      Device& device = context().device;
      const Weights& weights = context().weights;
      const auto [taps, gates, hidden] = transposed_.shape;
      if (layer_.general_only_ || !device.fused_conv_lstm_backward(loop_, d_output)) {
        device.for_each_row(
            taps * gates,
            ops::TransposeMatrices{{loop_.weights.data, {taps, hidden, gates}}, transposed_});
        device.for_each_row(loop_.walks(), ops::ConvLstmBackward{loop_, transposed_, d_output});
      }
      device.gemm({layer_.recurrent_.in(gradient),
                   by_direction(loop_.previous, ops::Window::kBands * hidden).transposed(1, 2),
                   by_direction(loop_.gates, gates)});
      device.gemm({layer_.input_.in(gradient), gate_rows().transposed(), patch_rows()});
      ops::sum_columns(device, gate_rows(), layer_.bias_.in(gradient).data, partials_);
      if (through) {
        device.gemm({patch_rows(), gate_rows(), layer_.input_.in(weights.working())});
      }
    }

    const ConvLstm& layer_;
    ops::ConvLstmLoop loop_{};
    View<Real, 3> output_;
    View<float, 3> transposed_;
    View<float, 2> partials_;
  };
};

}  // namespace

std::shared_ptr<const FrontEnd::Layer> make_conv_lstm(ParameterTable& table, Index bands,
                                                      Index inputs, Index hidden,
                                                      bool general_only) {
  return std::make_shared<ConvLstm>(table, bands, inputs, hidden, general_only);
}

}  // namespace ocd
