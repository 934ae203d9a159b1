// Softmax, KL divergence to a set of target tokens, and its gradient, fused.
//
// Below, T is steps, B batch and V vocabulary. The first two axes of every view take any strides,
// and the last axis of the logits and the gradient is dense. Arithmetic is fp32 whatever the
// logits' type. No workspace is needed. Results repeat bit for bit on the same card and alignment.
#pragma once

#include <ocd/context.hpp>
#include <ocd/oracle.hpp>
#include <ocd/view.hpp>

#include <cstdint>

namespace ocd {

enum class LossStrategy : std::uint8_t {
  automatic,  ///< `resident` where it fits, else `general`.
  general,    ///< Reads each row three times. Takes any shape.
  /// Reads each row once, into shared memory. Rounded out to 16-byte boundaries, a row must fit in
  /// one block's shared memory and in 128 KiB, or in 1 MiB on Hopper. Each gradient row must have
  /// its logits' offset from such a boundary, as it does in place.
  resident,
};

/// By default the target is uniform on the set, so a set of one gold token gives cross-entropy.
/// A logit of -inf marks an illegal token: temperature and smoothing give it no mass.
struct LossOptions {
  /// Gives each token outside the set exp(-1 / temperature) times the mass of one inside.
  float temperature = 0;
  /// Then moves this share of the mass to the uniform distribution, as PyTorch's label smoothing
  /// does.
  float smoothing = 0;
  float gradient_scale = 1;
  Token end_token = 0;  ///< Read only with `TargetSets::end_regrets`.
  LossStrategy strategy = LossStrategy::automatic;
};

struct TargetSets {
  View<const Token, 3> tokens;  ///< [T, B, K]: each row's distinct tokens, in 0..V-1.
  /// [T, B], at most K. A row with count 0 is padding: its logits may hold anything, and its loss
  /// and gradient are zero.
  View<const std::int32_t, 2> counts;
  /// [T, B], optional. With a temperature, an end token outside the set gets its exact weight,
  /// exp(-regret / temperature).
  View<const std::int32_t, 2> end_regrets;
};

struct LossOutputs {
  View<float, 2> losses;  ///< [T, B]: KL(target, softmax(logits)) in nats.
  /// [T, B, V] of the logits' type, optional: gradient_scale * (softmax - target). It may be the
  /// logits themselves.
  View<Real, 3> gradient;
};

void softmax_kl(const Context& context, const LossOptions& options, View<const Real, 3> logits,
                const TargetSets& targets, const LossOutputs& outputs);

}  // namespace ocd
