// The convolutional LSTM's time loops on the tensor cores. They belong to ocd::ocd.
//
// Both need bf16, 16 or 32 channels and at most 32 bands. Otherwise they do nothing and return
// false. Their arrays are those of the general strategy.
#pragma once

#include <ocd/context.hpp>

#include "ops/model/conv_lstm.hpp"

namespace ocd::cuda {

bool tiled_conv_lstm_forward(const Context& context, const ops::ConvLstmLoop& loop,
                             View<Real, 3> output);
bool tiled_conv_lstm_backward(const Context& context, const ops::ConvLstmLoop& loop,
                              View<const Real, 3> d_output);

}  // namespace ocd::cuda
