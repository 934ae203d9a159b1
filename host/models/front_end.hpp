// The convolutional layers before the encoder, after Zhang, Chan and Jaitly (2017): 3 x 3
// convolutions of stride 2, and then, optionally, a convolutional LSTM and one of stride 1.
#pragma once

#include <memory>
#include <vector>

#include "host/models/pass.hpp"

namespace ocd {

struct FrontEndOptions {
  int convolutions = 0;  ///< Each halves the frames and the bands, rounding up.
  int channels = 32;
  int conv_lstm = 0;  ///< Its channels in each direction, or 0 for none.
};

/// [T, B, bands * channels], with the lengths of its sequences.
struct FeatureMap {
  View<const Real, 3> values;
  View<const std::int32_t, 1> lengths;
};

class FrontEnd {
 public:
  class Layer;
  class LayerPass;
  class Pass;

  FrontEnd(ParameterTable& table, const FrontEndOptions& options, Index bands, Index channels,
           int group_size, bool general_only);

  bool empty() const { return layers_.empty(); }
  Index width() const { return width_; }

 private:
  std::vector<std::shared_ptr<const Layer>> layers_;
  Index width_;
};

class FrontEnd::Pass {
 public:
  Pass(ops::Arena& arena, const FrontEnd& front_end, const PassContext& context,
       const FeatureMap& input);
  ~Pass();
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;

  const FeatureMap& output() const { return output_; }

  void forward();
  void backward(View<const Real, 3> d_output, float* gradient);

 private:
  std::vector<std::unique_ptr<LayerPass>> layers_;
  FeatureMap output_;
};

}  // namespace ocd
