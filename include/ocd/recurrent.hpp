// One LSTM or GRU layer over ragged sequences, with PyTorch's equations, gate order and weights.
//
// Below, T is steps, B batch, I input width, H hidden width, D directions (2 for `both`, forward
// first) and G gates (LSTM 4: i, f, g, o; GRU 3: r, z, n). Every view is dense. `Real` views are
// bf16 under Precision::bf16 and float otherwise. Results repeat bit for bit on the same card.
#pragma once

#include <ocd/context.hpp>
#include <ocd/view.hpp>

#include <cstddef>
#include <cstdint>

namespace ocd {

enum class Cell : std::uint8_t { lstm, gru };

enum class Direction : std::uint8_t { forward, reverse, both };

/// The two persistent strategies run the whole time loop in a tensor-core kernel that keeps the
/// recurrent weights in registers. They need bf16. If H is not a multiple of 8, or a view is not
/// aligned to 8 bytes, they work on padded copies, at the cost of up to two more launches a pass.
enum class RecurrentStrategy : std::uint8_t {
  automatic,  ///< `cluster` where it fits, else `grid` where it fits and B <= 256, else `general`.
  general,    ///< A GEMM and a fused cell kernel for each step. Takes any shape and precision.
  /// Persistent, with states passed through shared memory. H up to 512 on Hopper (384 without
  /// DeviceLimits::large_clusters), and up to 128 on cards without clusters.
  cluster,
  /// Persistent, with states passed through L2 in a cooperative launch. H up to 1024 on a card of
  /// 64 SMs or more, and up to 768 from 48. A batch too large for the card takes several launches.
  grid,
};

struct RecurrentOptions {
  Cell cell = Cell::lstm;
  Direction direction = Direction::forward;
  Precision precision = Precision::fp32;
  RecurrentStrategy strategy = RecurrentStrategy::automatic;
  /// Forces the blocks that share the weights, for tuning: those of a cluster, unless the strategy
  /// is `grid`. 0 takes the tuned number.
  int cluster_blocks = 0;
};

struct RecurrentShape {
  Index steps = 0;
  Index batch = 0;
  Index input = 0;
  Index hidden = 0;
};

/// PyTorch's `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`, each stacked over the directions.
template <class Matrix, class Bias>
struct RecurrentParameters {
  View<Matrix, 3> input;         ///< [D, G * H, I]
  View<Matrix, 3> recurrent;     ///< [D, G * H, H]
  View<Bias, 2> input_bias;      ///< [D, G * H]
  View<Bias, 2> recurrent_bias;  ///< [D, G * H]
};
using RecurrentWeights = RecurrentParameters<const Real, const float>;

/// Each part is optional: an absent one is read as zeros, or not written.
template <class T>
struct RecurrentState {
  View<T, 3> hidden;  ///< [D, B, H]
  View<T, 3> cell;    ///< [D, B, H]. LSTM only.
};

struct RecurrentInputs {
  View<const Real, 3> sequences;        ///< [T, B, I]. Padding may hold anything.
  View<const std::int32_t, 1> lengths;  ///< [B], clamped to 0..T. Absent means T for all.
  RecurrentWeights weights;
  RecurrentState<const float> initial;
};

struct RecurrentOutputs {
  View<Real, 3> sequences;      ///< [T, B, D * H]. Padding is set to zero.
  RecurrentState<float> final;  ///< After each sequence's own last step.
  Bytes tape;                   ///< What the backward pass needs. Leave it out for inference.
};

/// The gradient of the loss with respect to the outputs, and the tape that came with them.
struct RecurrentOutputGradients {
  View<const Real, 3> sequences;  ///< [T, B, D * H]. Padding may hold anything.
  RecurrentState<const float> final;
  Bytes tape;
};

/// Overwritten, not added to.
struct RecurrentInputGradients {
  View<Real, 3> sequences;  ///< [T, B, I], optional. Padding is set to zero.
  RecurrentParameters<float, float> weights;
  RecurrentState<float> initial;
};

struct RecurrentPlan {
  RecurrentStrategy strategy = RecurrentStrategy::general;  ///< Never `automatic`.
  int cluster_blocks = 0;  ///< That share the weights; 0 for `general`.
  std::size_t tape_bytes = 0;
  std::size_t workspace_bytes = 0;  ///< Enough for either pass.
};

/// The strategy and memory for a shape. The sizes also do for any smaller T or B.
/// `limits` are the context's. Throws if the options force a strategy that does not fit.
RecurrentPlan plan_recurrent(const DeviceLimits& limits, const RecurrentOptions& options,
                             const RecurrentShape& shape);

void recurrent_forward(const Context& context, const RecurrentOptions& options,
                       const RecurrentInputs& inputs, const RecurrentOutputs& outputs,
                       Bytes workspace);

/// Takes the options and inputs of the forward call that wrote the tape, and leaves the tape
/// intact.
void recurrent_backward(const Context& context, const RecurrentOptions& options,
                        const RecurrentInputs& inputs, const RecurrentOutputGradients& from,
                        const RecurrentInputGradients& to, Bytes workspace);

}  // namespace ocd
