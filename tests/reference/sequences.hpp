// Sums and searches over token sequences, mostly by trying them all. Token 0 ends a sequence, and
// is CTC's blank.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <tuple>
#include <vector>

#include "tests/reference/front_end.hpp"
#include "tests/reference/oracle.hpp"

namespace ocd::reference {

inline Vector log_softmax(Vector scores) {
  double total = 0;
  for (const double score : scores) {
    total += std::exp(score);
  }
  for (double& score : scores) {
    score -= std::log(total);
  }
  return scores;
}

/// Of taking each action from its row of scores.
inline double log_probability(const Rows& scores, const Tokens& actions) {
  double total = 0;
  for (std::size_t step = 0; step < actions.size(); ++step) {
    total += log_softmax(scores[step])[actions[step]];
  }
  return total;
}

/// The probability of all the alignments of `scores` that spell `rest`, once repeats are merged and
/// blanks dropped. `last` is the label of the frame before.
inline double ctc_probability(std::span<const Vector> scores, std::span<const std::int32_t> rest,
                              std::int32_t last = 0) {
  if (scores.empty() || scores.size() < rest.size()) {
    return rest.empty() ? 1 : 0;
  }
  const Vector logs = log_softmax(scores.front());
  double total = 0;
  for (std::int32_t label = 0; label < std::ssize(logs); ++label) {
    const bool writes = label != 0 && label != last;
    if (!writes || (!rest.empty() && label == rest.front())) {
      total += std::exp(logs[label]) *
               ctc_probability(scores.subspan(1), rest.subspan(writes ? 1 : 0), label);
    }
  }
  return total;
}

/// The first token of the best completion of `prefix`: the nearest to the reference, then the
/// nearest in its number of `counted` tokens, then the shortest.
inline std::int32_t first_of_best_completion(const Tokens& reference, const Tokens& prefix,
                                             std::int32_t vocabulary, std::int32_t counted) {
  const auto rank = [&](const Tokens& whole) {
    return std::tuple(
        edit_distance(reference, whole),
        std::abs(std::ranges::count(whole, counted) - std::ranges::count(reference, counted)),
        whole.size());
  };
  std::vector<Tokens> all{prefix};
  for (std::size_t i = 0; all[i].size() < prefix.size() + reference.size(); ++i) {
    for (std::int32_t token = 1; token < vocabulary; ++token) {
      Tokens longer = all[i];
      longer.push_back(token);
      all.push_back(longer);
    }
  }
  const Tokens best = std::ranges::min(all, {}, rank);
  return best.size() > prefix.size() ? best[prefix.size()] : 0;
}

struct Found {
  Tokens actions;
  double log_probability = 0;
  double score = 0;
};

struct Search {
  std::function<Vector(const Tokens& prefix)> scores;  ///< Of the next token.
  int cap = 0;
  double length_exponent = 0;
  int min_length = 0;

  /// All that finish when each step keeps its `width` likeliest extensions, best first. It never
  /// stops early, and by default it is exhaustive.
  std::vector<Found> run(std::size_t width = std::numeric_limits<std::size_t>::max()) const {
    std::vector<Found> finished;
    for (std::vector<Found> live(1); !live.empty();) {
      std::vector<Found> longer = extend(live);
      std::ranges::stable_sort(longer, std::greater{}, &Found::log_probability);
      longer.resize(std::min(width, longer.size()));
      live.clear();
      for (const Found& one : longer) {
        (one.actions.back() == 0 || std::ssize(one.actions) == cap ? finished : live)
            .push_back(one);
      }
    }
    std::ranges::stable_sort(finished, std::greater{}, &Found::score);
    return finished;
  }

  std::vector<Found> extend(const std::vector<Found>& live) const {
    std::vector<Found> longer;
    for (const Found& parent : live) {
      const Vector logs = log_softmax(scores(parent.actions));
      const std::int32_t first = std::ssize(parent.actions) < min_length ? 1 : 0;
      for (std::int32_t token = first; token < std::ssize(logs); ++token) {
        Found& child = longer.emplace_back(parent);
        child.actions.push_back(token);
        child.log_probability += logs[token];
        child.score = child.log_probability / std::pow(child.actions.size(), length_exponent);
      }
    }
    return longer;
  }
};

}  // namespace ocd::reference
