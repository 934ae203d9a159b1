#include "host/data/normalisation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string_view>
#include <unordered_map>

namespace ocd {
namespace {

/// A bin that varies less than this holds only the floor, and scaling it up would amplify rounding.
constexpr double kMinVariance = 1e-4;
/// The least share of the global deviation that a speaker's or an utterance's own may be.
constexpr double kMinDeviationShare = 0.1;

using Group = std::vector<std::size_t>;

Group all_of(const FeatureSet& features) {
  Group group(features.size());
  std::iota(group.begin(), group.end(), 0);
  return group;
}

std::vector<Group> groups_of(Scope scope, const FeatureSet& features,
                             const std::vector<Utterance>& utterances) {
  if (scope == Scope::global) {
    return {all_of(features)};
  }
  std::vector<Group> groups;
  std::unordered_map<std::string_view, std::size_t> speakers;
  for (std::size_t i = 0; i < features.size(); ++i) {
    std::size_t group = groups.size();
    if (scope == Scope::speaker && !utterances.at(i).speaker.empty()) {
      group = speakers.try_emplace(utterances[i].speaker, group).first->second;
    }
    groups.resize(std::max(groups.size(), group + 1));
    groups[group].push_back(i);
  }
  return groups;
}

/// `statistics` stay as they are where the group has no frames, or where its deviation is under
/// `min_share` of theirs.
FeatureStatistics measured(const FeatureSet& features, const Group& group,
                           FeatureStatistics statistics, double min_share) {
  const int bins = features.bins();
  std::vector<double> sums(2 * bins);
  double frames = 0;
  for (const std::size_t utterance : group) {
    std::ranges::transform(sums, features.sums(utterance), sums.begin(), std::plus());
    frames += static_cast<double>(features.frames(utterance));
  }

  for (int bin = 0; bin < bins && frames > 0; ++bin) {
    const double mean = sums[bin] / frames;
    const double variance = sums[bins + bin] / frames - mean * mean;
    const double min_deviation = min_share / statistics.inverse_deviation[bin];
    statistics.mean[bin] = static_cast<float>(mean);
    if (variance > std::max(kMinVariance, min_deviation * min_deviation)) {
      statistics.inverse_deviation[bin] = static_cast<float>(1 / std::sqrt(variance));
    }
  }
  return statistics;
}

}  // namespace

FeatureStatistics feature_statistics(const FeatureSet& features) {
  const int bins = features.bins();
  return measured(features, all_of(features),
                  {std::vector<float>(bins, 0), std::vector<float>(bins, 1)}, 0);
}

Normaliser::Normaliser(const NormalisationOptions& options, const FeatureSet& features,
                       const std::vector<Utterance>& utterances, const FeatureStatistics& global) {
  const auto tabulate = [&](Scope scope, std::vector<float> FeatureStatistics::* statistic) {
    Table table{.group_of = std::vector<std::size_t>(features.size()), .values = {}};
    for (const Group& group : groups_of(scope, features, utterances)) {
      for (const std::size_t utterance : group) {
        table.group_of[utterance] = table.values.size();
      }
      const FeatureStatistics own =
          scope == Scope::global ? global : measured(features, group, global, kMinDeviationShare);
      table.values.push_back(own.*statistic);
    }
    return table;
  };
  means_ = tabulate(options.mean, &FeatureStatistics::mean);
  inverse_deviations_ = tabulate(options.deviation, &FeatureStatistics::inverse_deviation);
}

void Normaliser::write(std::size_t utterance, float* mean, float* inverse_deviation) const {
  const auto copy_row = [&](const Table& table, float* out) {
    std::ranges::copy(table.values[table.group_of[utterance]], out);
  };
  copy_row(means_, mean);
  copy_row(inverse_deviations_, inverse_deviation);
}

}  // namespace ocd
