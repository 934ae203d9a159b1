// Adam with decoupled weight decay and clipping by the global norm, over one flat buffer.
#pragma once

#include "ops/model/tally.hpp"
#include "ops/model/update.hpp"

namespace ocd::ops {

struct AdamOptions {
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  float clip = 1;  ///< The largest norm of the normalised gradient. 0 means no limit.
  /// The memory of a moving average of the weights, which smooths out the noise of single updates.
  /// It is shorter early on, while the weights move fast. At 0 the average is the weights
  /// themselves.
  float averaging = 0;
};

/// A team takes this many parameters.
constexpr Index kAdamChunk = 1024;

/// A chunk is learned, or it is tracked: a running statistic, whose place in the gradient holds the
/// batch's own value.
enum class Role : std::uint8_t { learned, tracked };

struct SquareGradient {
  static constexpr int kTeam = 256;

  View<const float, 1> gradient;
  const Role* roles;
  float* squares;  ///< One sum for each chunk.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index chunk) const {
    const float* const values = gradient.data + chunk * kAdamChunk;
    const float sum = team.sum(min(kAdamChunk, gradient.shape[0] - chunk * kAdamChunk),
                               [&](int i) { return values[i] * values[i]; });
    team.once([&] { squares[chunk] = roles[chunk] == Role::learned ? sum : 0; });
  }
};

/// The numbers that all parameters share in one update.
struct AdamFactors {
  float gradient;  ///< Normalises and clips.
  float step;      ///< The learning rate over the first moment's bias correction.
  float variance;  ///< 1 over the second moment's bias correction.
  float kept;      ///< What weight decay leaves.
  float memory;    ///< Of the weights' average.
  float tracking;  ///< The batch's share in a running statistic.
};

/// One row does it all.
struct PrepareAdam {
  static constexpr int kTeam = 256;
  static constexpr float kTracking = 0.1F;

  AdamOptions options;
  View<const float, 1> squares;
  const float* normaliser;
  const Update* update;
  AdamFactors* factors;
  Tally* tally;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index /*row*/) const {
    const float total = team.sum(squares.shape[0], [&](int i) { return squares.data[i]; });
    team.once([&] {
      const float norm = sqrtf(total) / *normaliser;
      const float clipped = options.clip > 0 && norm > options.clip ? options.clip / norm : 1;
      const auto number = static_cast<float>(update->number);
      *factors = {clipped / *normaliser,
                  update->learning_rate / (1 - powf(options.beta1, number)),
                  1 / (1 - powf(options.beta2, number)),
                  1 - update->learning_rate * options.weight_decay,
                  min(options.averaging, (number - 1) / (number + 9)),
                  max(kTracking, 1 / number)};
      tally->updates += 1;
      tally->gradient_norms += norm;
    });
  }
};

struct ApplyAdam {
  static constexpr int kTeam = 256;

  AdamOptions options;
  const AdamFactors* factors;
  View<const float, 1> gradient;
  const Role* roles;
  float* means;
  float* variances;
  float* averages;
  float* master;
  RealPointer<Real> working;  ///< The weights in the working precision. It may be `master` itself.

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index chunk) const {
    const AdamFactors by = *factors;
    const AdamOptions adam = options;
    const Index first = chunk * kAdamChunk;
    const auto move = [&](const auto& next_weight) {
      team.for_each(min(kAdamChunk, gradient.shape[0] - first), [&](int offset) {
        const Index i = first + offset;
        const float weight = next_weight(i);
        averages[i] = weight + by.memory * (averages[i] - weight);
        master[i] = weight;
        working[i] = weight;
      });
    };
    if (roles[chunk] == Role::tracked) {
      move([&](Index i) { return master[i] + by.tracking * (gradient.data[i] - master[i]); });
      return;
    }
    move([&](Index i) {
      const float g = gradient.data[i] * by.gradient;
      const float mean = adam.beta1 * means[i] + (1 - adam.beta1) * g;
      const float variance = adam.beta2 * variances[i] + (1 - adam.beta2) * g * g;
      means[i] = mean;
      variances[i] = variance;
      return by.kept * master[i] - by.step * mean / (sqrtf(variance * by.variance) + adam.epsilon);
    });
  }
};

/// Copies the weights, with Gaussian noise of the update's deviation. A row is a chunk.
struct AddWeightNoise {
  static constexpr int kTeam = 256;

  const Update* update;
  View<const float, 1> clean;  ///< Its size is a multiple of 4.
  float* master;
  RealPointer<Real> working;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index chunk) const {
    const Random random{update->seed, Purpose::weight_noise, 0, update->number};
    const float deviation = update->weight_noise;
    const Index first = chunk * kAdamChunk;
    team.for_each(min(kAdamChunk, clean.shape[0] - first) / 4, [&](int call) {
      const Normals normals = deviation > 0 ? to_normals(random(chunk, call)) : Normals{};
      for (int k = 0; k < 4; ++k) {
        const Index i = first + Index{4} * call + k;
        const float weight = clean.data[i] + deviation * normals.values[k];
        master[i] = weight;
        working[i] = weight;
      }
    });
  }
};

}  // namespace ocd::ops
