// KL divergence from a dense target to a softmax, for one row, in fp64.
#pragma once

#include <ocd/loss.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ocd::reference {

struct LossRow {
  std::vector<double> logits;
  std::vector<Token> set;  ///< Empty in a row of padding.
  std::int32_t end_regret = 1;
};

struct RowLoss {
  double loss = 0;
  std::vector<double> gradient;

  bool operator==(const RowLoss&) const = default;
};

/// The distribution that `options` describe, over the whole vocabulary.
inline std::vector<double> dense_target(const LossRow& row, const LossOptions& options) {
  const auto is_legal = [](double logit) { return !std::isinf(logit); };
  std::vector<double> target(row.logits.size());
  for (Token token = 0; token < std::ssize(target) && options.temperature > 0; ++token) {
    const double regret = token == options.end_token ? row.end_regret : 1;
    target[token] = is_legal(row.logits[token]) ? std::exp(-regret / options.temperature) : 0;
  }
  for (const Token token : row.set) {
    target[token] = 1;
  }

  const double total = std::accumulate(target.begin(), target.end(), 0.0);
  const auto legal_tokens = static_cast<double>(std::ranges::count_if(row.logits, is_legal));
  for (std::size_t token = 0; token < target.size(); ++token) {
    const double uniform = is_legal(row.logits[token]) ? 1 / legal_tokens : 0;
    target[token] = (1.0 - options.smoothing) * target[token] / total + options.smoothing * uniform;
  }
  return target;
}

inline RowLoss row_loss(const LossRow& row, const LossOptions& options) {
  RowLoss result{.gradient = std::vector<double>(row.logits.size())};
  if (row.set.empty()) {
    return result;
  }

  const double largest = std::ranges::max(row.logits);
  double total = 0;
  for (const double logit : row.logits) {
    total += std::exp(logit - largest);
  }

  const std::vector<double> target = dense_target(row, options);
  for (std::size_t token = 0; token < target.size(); ++token) {
    const double log_probability = row.logits[token] - largest - std::log(total);
    if (target[token] > 0) {
      result.loss += target[token] * (std::log(target[token]) - log_probability);
    }
    result.gradient[token] = options.gradient_scale * (std::exp(log_probability) - target[token]);
  }
  return result;
}

}  // namespace ocd::reference
