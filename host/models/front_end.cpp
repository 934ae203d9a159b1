#include "host/models/front_end.hpp"

#include "host/models/projection.hpp"
#include "ops/model/conv_lstm.hpp"

namespace ocd {

/// Both kinds of layer start by cutting their input into patches.
class FrontEnd::Layer {
 public:
  Layer(ops::Window window, Index bands, Index channels)
      : patches_{window, static_cast<int>(bands), static_cast<int>(channels)} {}
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  const ops::Patches& patches() const { return patches_; }
  Index patch_width() const { return Index{patches_.window.taps()} * patches_.channels; }

  /// `through` says whether the input needs a gradient.
  virtual std::unique_ptr<LayerPass> plan(ops::Arena& arena, const PassContext& context,
                                          const FeatureMap& input, bool through) const = 0;

 private:
  ops::Patches patches_;
};

class FrontEnd::LayerPass {
 public:
  LayerPass(ops::Arena& arena, const Layer& layer, const PassContext& context,
            const FeatureMap& input, bool through)
      : context_(context), gather_{layer.patches(), input.values}, through_(through) {
    const RealType type = context.device.real_type();
    const auto [steps, batch, width] = input.values.shape;
    ops::Patches& patches = gather_.patches;
    patches.lengths = input.lengths;
    patches.values =
        arena.take(type, {patches.window.outputs(steps), batch,
                          patches.window.outputs(patches.bands) * layer.patch_width()});
    gather_.output_lengths = arena.take<std::int32_t>({batch});
    d_input_ = arena.take(type, {context.trains && through ? steps : 0, batch, width});
  }
  LayerPass(const LayerPass&) = delete;
  LayerPass& operator=(const LayerPass&) = delete;
  virtual ~LayerPass() = default;

  virtual View<const Real, 3> output() const = 0;
  View<const std::int32_t, 1> lengths() const { return gather_.output_lengths; }

  void forward() {
    context_.device.for_each_row(patches().shape[0] * patches().shape[1], gather_);
    forward_from_patches();
  }

  /// Returns the gradient of the input.
  View<const Real, 3> backward(View<const Real, 3> d_output, float* gradient) {
    backward_to_patches(d_output, gradient, through_);
    if (through_) {
      context_.device.for_each_row(d_input_.shape[0] * d_input_.shape[1],
                                   ops::SumPatches{gather_.patches, d_input_});
    }
    return d_input_;
  }

 protected:
  const PassContext& context() const { return context_; }
  View<Real, 3> patches() const { return gather_.patches.values; }

 private:
  virtual void forward_from_patches() = 0;
  /// With `through`, it replaces the patches by their gradient.
  virtual void backward_to_patches(View<const Real, 3> d_output, float* gradient, bool through) = 0;

  PassContext context_;
  ops::GatherPatches gather_;
  bool through_;
  View<Real, 3> d_input_;
};

namespace {

class Convolution final : public FrontEnd::Layer {
 public:
  Convolution(ParameterTable& table, const std::string& name, int stride, Index bands, Index inputs,
              Index outputs, int group_size)
      : Layer({.frames = 3, .stride = stride}, bands, inputs),
        projection_(table, name, patch_width(), outputs, group_size) {}

  std::unique_ptr<FrontEnd::LayerPass> plan(ops::Arena& arena, const PassContext& context,
                                            const FeatureMap& input, bool through) const override {
    return std::make_unique<Pass>(arena, *this, context, input, through);
  }

 private:
  class Pass final : public FrontEnd::LayerPass {
   public:
    Pass(ops::Arena& arena, const Convolution& layer, const PassContext& context,
         const FeatureMap& input, bool through)
        : LayerPass(arena, layer, context, input, through),
          projection_(arena, layer.projection_, context, patches(), lengths()) {}

    View<const Real, 3> output() const override { return projection_.output(); }

   private:
    void forward_from_patches() override { projection_.forward(); }
    void backward_to_patches(View<const Real, 3> d_output, float* gradient, bool through) override {
      projection_.backward(d_output, gradient, through);
    }

    Projection::Pass projection_;
  };

  Projection projection_;
};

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

FrontEnd::FrontEnd(ParameterTable& table, const FrontEndOptions& options, Index bands,
                   Index channels, int group_size, bool general_only) {
  const auto convolve = [&](const std::string& name, int stride) {
    layers_.push_back(std::make_shared<Convolution>(table, name, stride, bands, channels,
                                                    options.channels, group_size));
    bands = ops::ceil_div(bands, stride);
    channels = options.channels;
  };
  for (int index = 0; index < options.convolutions; ++index) {
    convolve(message("convolution.", index), 2);
  }
  if (options.conv_lstm > 0) {
    layers_.push_back(
        std::make_shared<ConvLstm>(table, bands, channels, options.conv_lstm, general_only));
    channels = Index{2} * options.conv_lstm;
    convolve("conv_lstm.output", 1);
  }
  width_ = bands * channels;
}

FrontEnd::Pass::Pass(ops::Arena& arena, const FrontEnd& front_end, const PassContext& context,
                     const FeatureMap& input)
    : output_(input) {
  for (const auto& layer : front_end.layers_) {
    layers_.push_back(layer->plan(arena, context, output_, !layers_.empty()));
    output_ = {layers_.back()->output(), layers_.back()->lengths()};
  }
}

FrontEnd::Pass::~Pass() = default;

void FrontEnd::Pass::forward() {
  for (const auto& layer : layers_) {
    layer->forward();
  }
}

void FrontEnd::Pass::backward(View<const Real, 3> d_output, float* gradient) {
  for (std::size_t index = layers_.size(); index-- > 0;) {
    d_output = layers_[index]->backward(d_output, gradient);
  }
}

}  // namespace ocd
