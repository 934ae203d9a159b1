#pragma once

#include <ocd/view.hpp>

#include "ops/model/decoder_loop.hpp"

namespace ocd {

/// A model as the learners and the decoding loop see it: bound to one set of weights and one batch,
/// it turns prefixes into scores for the next action.
class Policy {
 public:
  Policy() = default;
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;
  virtual ~Policy() = default;

  /// Reads the input, ready for step 0.
  virtual void start() = 0;

  /// Feeds the step's rows their entry of `trajectory.actions`, and returns the [B, V] scores.
  /// Steps come in order for each row, but separate rows may run on separate threads.
  virtual View<const Real, 2> step(const ops::Trajectory& trajectory,
                                   const ops::DecoderStep& at) = 0;

  /// Before step `at` of a pass that does not train, gives each of its active rows the state of row
  /// `sources[row]`, which lies in the same range and belongs to the same example.
  virtual void gather(View<const std::int32_t, 1> sources, const ops::DecoderStep& at) = 0;

  /// Takes all the steps at once, if the model has a fused way that fits. Says whether it did.
  virtual bool take_all_steps(const ops::Chooser& /*chooser*/, const ops::FusedExpert& /*expert*/) {
    return false;
  }

  /// The [S, B, V] scores of a training pass. The loss replaces them by their gradient.
  virtual View<Real, 3> scores() const = 0;

  /// Overwrites the flat `gradient` with that of the first `steps` steps.
  virtual void backward(const ops::Trajectory& trajectory, Index steps, float* gradient) = 0;
};

}  // namespace ocd
