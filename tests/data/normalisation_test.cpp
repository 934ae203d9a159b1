#include "host/data/normalisation.hpp"

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::ElementsAre;
using testing::FloatEq;
using testing::Pair;

TEST(FeatureStatistics, WeighFramesEquallyAndSpareConstantBins) {
  const FeatureStatistics statistics = feature_statistics({2, {{5, 7}, {}, {1, 7, 1, 7, 1, 7}}});
  EXPECT_THAT(statistics.mean, ElementsAre(2, 7));
  EXPECT_THAT(statistics.inverse_deviation, ElementsAre(FloatEq(1 / std::sqrt(3.0F)), 1));
}

TEST(FeatureStatistics, OfNoFramesChangeNothing) {
  const FeatureStatistics statistics = feature_statistics({2, {}});
  EXPECT_THAT(statistics.mean, ElementsAre(0, 0));
  EXPECT_THAT(statistics.inverse_deviation, ElementsAre(1, 1));
}

/// The mean and the inverse deviation of each utterance of one bin. The global ones are 9 and 1/8.
std::vector<std::pair<float, float>> statistics_by_utterance(
    const NormalisationOptions& options, const std::vector<std::vector<float>>& values,
    const std::vector<Utterance>& utterances = {}) {
  const Normaliser normaliser(options, {1, values}, utterances, {{9}, {0.125}});
  std::vector<std::pair<float, float>> statistics(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    normaliser.write(i, &statistics[i].first, &statistics[i].second);
  }
  return statistics;
}

TEST(Normaliser, PoolsASpeakerButNotThoseWithNoName) {
  EXPECT_THAT(
      statistics_by_utterance({Scope::speaker, Scope::speaker}, {{0, 0}, {1, 3}, {4, 4}, {2, 10}},
                              {{.speaker = "a"}, {}, {.speaker = "a"}, {}}),
      ElementsAre(Pair(2, 0.5), Pair(2, 1), Pair(2, 0.5), Pair(6, 0.25)));
}

TEST(Normaliser, ScopesAreIndependent) {
  EXPECT_THAT(statistics_by_utterance({}, {{0, 4}}), ElementsAre(Pair(9, 0.125)));
  EXPECT_THAT(statistics_by_utterance({.mean = Scope::utterance}, {{0, 4}}),
              ElementsAre(Pair(2, 0.125)));
  EXPECT_THAT(statistics_by_utterance({.deviation = Scope::utterance}, {{0, 4}}),
              ElementsAre(Pair(9, 0.5)));
}

TEST(Normaliser, FallsBackOnTheGlobalWhereThereIsTooLittleToMeasure) {
  EXPECT_THAT(statistics_by_utterance({Scope::utterance, Scope::utterance}, {{}, {3}, {3, 3.5}}),
              ElementsAre(Pair(9, 0.125), Pair(3, 0.125), Pair(3.25, 0.125)));
}

}  // namespace
}  // namespace ocd
