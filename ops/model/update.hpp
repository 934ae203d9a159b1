// What changes from one update to the next. It lives in device memory, so that one graph serves
// all.
#pragma once

#include <ocd/view.hpp>

#include <cstdint>

#include "ops/random.hpp"

namespace ocd::ops {

struct Update {
  std::uint32_t seed = 0;
  std::uint32_t number = 0;  ///< From 1.
  float learning_rate = 0;
  float beta = 0;  ///< The chance that the expert, not the model, takes a step of the roll-in.
  float weight_noise = 0;  ///< Its deviation.
};

/// The source of a batch's randomness. Without an update there is none: no dropout, no
/// augmentation.
struct Noise {
  const Update* update = nullptr;
  View<const std::int32_t, 1> examples;  ///< [B]: each row's index in the data set.

  OCD_HOST_DEVICE explicit operator bool() const { return update != nullptr; }

  OCD_HOST_DEVICE Random of(Index row, Purpose purpose, int layer = 0) const {
    return {update->seed, purpose, static_cast<std::uint32_t>(layer), update->number,
            static_cast<std::uint32_t>(examples[row])};
  }
};

}  // namespace ocd::ops
