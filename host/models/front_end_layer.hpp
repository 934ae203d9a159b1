// What the front end's layers share: each starts by cutting its input into patches.
#pragma once

#include "host/models/front_end.hpp"
#include "ops/model/patches.hpp"

namespace ocd {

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

/// A bidirectional convolutional LSTM, with `hidden` channels in each direction.
std::shared_ptr<const FrontEnd::Layer> make_conv_lstm(ParameterTable& table, Index bands,
                                                      Index inputs, Index hidden,
                                                      bool general_only);

}  // namespace ocd
