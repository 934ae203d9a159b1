// KL(target, softmax) of one row, and its general path.
//
// The target takes at most three values: inside the set, outside it, and at the end token. So
//   KL = sum of t log t + logsumexp - sum of t x
// needs only a few sums over the logits x, and no dense target t.
#pragma once

#include <ocd/loss.hpp>

#include "ops/checks.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

/// What the loss needs of a row's logits. The last two matter only to a soft target.
struct RowSums {
  float maximum;
  float exponentials;  ///< The sum of exp(x - maximum).
  float set;           ///< The sum over the target set.
  float legal;         ///< How many are not -inf,
  float legal_sum;     ///< and their sum.
};

/// The end token, when it has a mass of its own.
struct EndToken {
  Token token = -1;
  float logit = 0;
  int regret = 0;
};

struct RowTarget {
  float inside;
  float outside = 0;
  float end = 0;
  float loss;

  OCD_HOST_DEVICE RowTarget(const LossOptions& options, int size, const RowSums& sums,
                            const EndToken& ending) {
    const auto count = static_cast<float>(size);
    const float log_normaliser = logf(sums.exponentials);
    if (!is_soft(options)) {
      inside = 1 / count;
      loss = (sums.maximum - sums.set * inside) + (log_normaliser - logf(count));
      return;
    }
    const auto weight = [&](int regret) {
      return options.temperature > 0 ? expf(static_cast<float>(-regret) / options.temperature) : 0;
    };
    const float ends = ending.token >= 0 ? 1 : 0;
    const float others = sums.legal - count - ends;
    const float uniform = options.smoothing / sums.legal;
    const float unit =
        (1 - options.smoothing) / (count + others * weight(1) + ends * weight(ending.regret));
    inside = uniform + unit;
    outside = uniform + unit * weight(1);
    end = uniform + unit * weight(ending.regret);
    const float expected =
        outside * sums.legal_sum + (inside - outside) * sums.set + (end - outside) * ending.logit;
    loss = (sums.maximum - expected) + log_normaliser +
           (count * x_log_x(inside) + others * x_log_x(outside) + ends * x_log_x(end));
  }

  static OCD_HOST_DEVICE bool is_soft(const LossOptions& options) {
    return options.temperature > 0 || options.smoothing > 0;
  }

  /// The mass of a token that is neither in the set nor the end token.
  OCD_HOST_DEVICE float background(float logit) const { return logit > -kInfinity ? outside : 0; }

 private:
  static OCD_HOST_DEVICE float x_log_x(float x) { return x > 0 ? x * logf(x) : 0; }
};

/// A call's arguments.
struct LossProblem {
  LossOptions options;
  View<const Real, 3> logits;
  TargetSets targets;
  LossOutputs outputs;

  OCD_HOST_DEVICE int count(Index step, Index sequence) const {
    return static_cast<int>(min<Index>(targets.counts[step][sequence], targets.tokens.shape[2]));
  }

  OCD_HOST_DEVICE EndToken end_token(Index step, Index sequence) const {
    if (!targets.end_regrets || options.temperature == 0) {
      return {};
    }
    const View<const Token, 1> set = targets.tokens[step][sequence];
    for (int k = 0; k < count(step, sequence); ++k) {
      if (set[k] == options.end_token) {
        return {};
      }
    }
    const float logit = logits[step][sequence].data[options.end_token];
    return logit > -kInfinity
               ? EndToken{options.end_token, logit, targets.end_regrets[step][sequence]}
               : EndToken{};
  }

  OCD_HOST_DEVICE Index rows() const { return logits.shape[0] * logits.shape[1]; }

  void check() const {
    const auto [steps, batch, vocabulary] = logits.shape;
    require_shape("logits", logits, logits.shape);
    require_dense_rows("logits", logits);
    require(vocabulary > 0 && vocabulary <= INT32_MAX / 2,
            "logits: expected a vocabulary of 1 to 2^30 tokens, found ", vocabulary);
    require_shape("targets.tokens", targets.tokens, {steps, batch, targets.tokens.shape[2]});
    require_shape("targets.counts", targets.counts, {steps, batch});
    require_shape_if_given("targets.end_regrets", targets.end_regrets, {steps, batch});
    require_shape("outputs.losses", outputs.losses, {steps, batch});
    require_shape_if_given("outputs.gradient", outputs.gradient, logits.shape);
    require_dense_rows("outputs.gradient", outputs.gradient);
    require_type("outputs.gradient", outputs.gradient, logits.data.type());
    require(options.temperature >= 0, "options.temperature: expected 0 or more, found ",
            options.temperature);
    require(options.smoothing >= 0 && options.smoothing <= 1,
            "options.smoothing: expected 0 to 1, found ", options.smoothing);
    require(!targets.end_regrets || (options.end_token >= 0 && options.end_token < vocabulary),
            "options.end_token: expected a token below ", vocabulary, ", found ",
            options.end_token);
  }
};

struct GeneralLoss {
  static constexpr int kTeam = 512;
  static constexpr int kStrip = 16384;  ///< Tokens whose membership of the set is marked at a time.

  LossProblem problem;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const Index step = row / problem.logits.shape[1];
    const Index sequence = row % problem.logits.shape[1];
    const Index width = problem.logits.shape[2];
    const int count = problem.count(step, sequence);
    const auto gradient = problem.outputs.gradient ? problem.outputs.gradient[step][sequence].data
                                                   : RealPointer<Real>{};
    float& loss = problem.outputs.losses[step][sequence];
    if (count <= 0) {
      team.once([&] { loss = 0; });
      team.for_each(gradient ? width : 0, [&](int i) { gradient[i] = 0.0F; });
      return;
    }

    const auto logits = problem.logits[step][sequence].data;
    const View<const Token, 1> set = problem.targets.tokens[step][sequence];
    const EndToken ending = problem.end_token(step, sequence);

    const RowSums sums = sum_row(team, logits, set, count);
    const RowTarget target(problem.options, count, sums, ending);
    team.once([&] { loss = target.loss; });
    if (!gradient) {
      return;
    }

    const float scale = problem.options.gradient_scale;
    const float inverse = 1 / sums.exponentials;
    const auto softmax = [&](float logit) { return exp(logit - sums.maximum) * inverse; };
    auto in_set = team.template scratch<kStrip>();
    for (int first = 0; first < width; first += kStrip) {
      const Index size = min<Index>(kStrip, width - first);
      team.for_each(size, [&](int i) { in_set[i] = 0; });
      team.sync();  // In place, this also puts every read above before the first write.
      team.for_each(count, [&](int k) {
        if (const int i = set[k] - first; i >= 0 && i < size) {
          in_set[i] = 1;
        }
      });
      team.sync();
      team.for_each(size, [&](int i) {
        const float logit = logits[first + i];
        const float outside = first + i == ending.token ? target.end : target.background(logit);
        gradient[first + i] = scale * (softmax(logit) - (in_set[i] != 0 ? target.inside : outside));
      });
    }
  }

  template <class Team>
  OCD_HOST_DEVICE RowSums sum_row(Team team, RealPointer<const Real> logits,
                                  const View<const Token, 1>& set, int count) const {
    const Index width = problem.logits.shape[2];
    RowSums sums{team.max(width, [&](int i) -> float { return logits[i]; })};
    sums.exponentials = team.sum(width, [&](int i) { return exp(logits[i] - sums.maximum); });
    sums.set = team.sum(count, [&](int k) -> float { return logits[set[k]]; });
    if (RowTarget::is_soft(problem.options)) {
      sums.legal = team.sum(width, [&](int i) { return logits[i] > -kInfinity ? 1.0F : 0.0F; });
      sums.legal_sum = team.sum(width, [&](int i) {
        const float logit = logits[i];
        return logit > -kInfinity ? logit : 0.0F;
      });
    }
    return sums;
  }
};

}  // namespace ocd::ops
