#include "host/models/front_end.hpp"

#include "host/models/front_end_layer.hpp"
#include "host/models/projection.hpp"

namespace ocd {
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
    layers_.push_back(make_conv_lstm(table, bands, channels, options.conv_lstm, general_only));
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
