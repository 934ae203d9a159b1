#include "host/scoring/bootstrap.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>
#include <vector>

#include "host/common/error.hpp"
#include "ops/random.hpp"

namespace ocd {
namespace {

/// Both systems' errors on the same utterances.
struct PairedTotals {
  ErrorRates first;
  ErrorRates second;

  void add(const ErrorRates& of_first, const ErrorRates& of_second) {
    first += of_first;
    second += of_second;
  }

  bool has_rates() const { return first.characters.rate() && second.characters.rate(); }

  double difference(EditCounts ErrorRates::* unit) const {
    return (first.*unit).rate().value() - (second.*unit).rate().value();
  }
};

RateDifference summarize(double observed, std::vector<double> resampled) {
  std::ranges::sort(resampled);
  const std::size_t tail = resampled.size() / 40;
  const auto not_above = std::ranges::upper_bound(resampled, 0.0) - resampled.begin();
  const auto not_below = resampled.end() - std::ranges::lower_bound(resampled, 0.0);
  const double one_sided = (std::min(not_above, not_below) + 1.0) / (resampled.size() + 1.0);
  return {.observed = observed,
          .low = resampled[tail],
          .high = resampled[resampled.size() - 1 - tail],
          .p_value = std::min(1.0, 2 * one_sided)};
}

}  // namespace

Comparison paired_bootstrap(std::span<const ErrorRates> first, std::span<const ErrorRates> second,
                            const BootstrapOptions& options) {
  if (first.size() != second.size() || options.resamples < 1) {
    throw std::invalid_argument(message(
        "paired_bootstrap: expected systems of one size and at least 1 resample; found sizes ",
        first.size(), " and ", second.size(), ", and ", options.resamples, " resamples"));
  }
  PairedTotals corpus;
  int spoken = 0;
  for (std::size_t i = 0; i < first.size(); ++i) {
    corpus.add(first[i], second[i]);
    spoken += PairedTotals{first[i], second[i]}.has_rates() ? 1 : 0;
  }
  if (spoken < 2) {
    throw InputError("a bootstrap needs at least 2 utterances with reference words; found ",
                     spoken);
  }

  const ops::Random random{.seed = options.seed, .purpose = ops::Purpose::sample};
  std::vector<double> words;
  std::vector<double> characters;
  for (Index attempt = 0; std::ssize(words) < options.resamples; ++attempt) {
    PairedTotals resample;
    for (Index draw = 0; draw < std::ssize(first); ++draw) {
      const int i = ops::to_below(random(attempt, draw).words[0], std::ssize(first));
      resample.add(first[i], second[i]);
    }
    if (resample.has_rates()) {
      words.push_back(resample.difference(&ErrorRates::words));
      characters.push_back(resample.difference(&ErrorRates::characters));
    }
  }
  return {summarize(corpus.difference(&ErrorRates::words), std::move(words)),
          summarize(corpus.difference(&ErrorRates::characters), std::move(characters))};
}

}  // namespace ocd
