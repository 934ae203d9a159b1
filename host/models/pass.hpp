#pragma once

#include "host/device/device.hpp"
#include "host/models/parameters.hpp"
#include "ops/model/update.hpp"

namespace ocd {

/// What every layer of one pass over one batch works with.
///
/// A layer's `Pass` class takes its memory from an arena when it is constructed, and does nothing
/// else there. So constructing it on an empty arena measures that memory.
struct PassContext {
  Device& device;
  const Weights& weights;
  bool trains;       ///< Whether a backward pass will follow. Batch norm then uses the batch.
  ops::Noise noise;  ///< Empty for no dropout and no augmentation.
};

}  // namespace ocd
