#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "host/training/batch.hpp"

namespace ocd::test {
namespace {

using Batches = std::vector<std::vector<int>>;

/// Example i has length i.
BatchOrder order_of(int examples, int batch_size, std::uint32_t seed = 1) {
  std::vector<Index> lengths(examples);
  std::iota(lengths.begin(), lengths.end(), 0);
  return {lengths, batch_size, seed};
}

Batches batches(BatchOrder order, Index first, Index count) {
  Batches result;
  for (Index update = first; update < first + count; ++update) {
    const std::span<const int> batch = order.batch(update);
    result.emplace_back(batch.begin(), batch.end());
  }
  return result;
}

std::set<int> examples_in(const Batches& all) {
  std::set<int> examples;
  for (const std::vector<int>& batch : all) {
    examples.insert(batch.begin(), batch.end());
  }
  return examples;
}

TEST(BatchOrder, ABatchDependsOnlyOnTheSeedAndTheUpdate) {
  const Batches forwards = batches(order_of(23, 4), 1, 17);
  BatchOrder backwards = order_of(23, 4);
  for (int update = 17; update >= 1; --update) {
    EXPECT_THAT(forwards[update - 1], testing::ElementsAreArray(backwards.batch(update)));
  }
  EXPECT_NE(batches(order_of(23, 4, 2), 1, 17), forwards);
}

TEST(BatchOrder, EachEpochTakesEveryExampleOnceInANewOrder) {
  const Batches first = batches(order_of(300, 4), 1, 75);
  const Batches second = batches(order_of(300, 4), 76, 75);
  EXPECT_EQ(examples_in(first).size(), 300);
  EXPECT_EQ(examples_in(second), examples_in(first));
  EXPECT_NE(second, first);
}

TEST(BatchOrder, ExamplesThatSitAnEpochOutGetTheirTurn) {
  EXPECT_EQ(examples_in(batches(order_of(7, 4), 1, 1)).size(), 4);
  EXPECT_EQ(examples_in(batches(order_of(7, 4), 1, 20)).size(), 7);
}

TEST(BatchOrder, ABatchHasLikeLengthsAndBatchesAreNotSorted) {
  const Batches epoch = batches(order_of(1024, 8), 1, 128);
  int spread = 0;
  int rises = 0;
  for (std::size_t i = 0; i < epoch.size(); ++i) {
    spread += std::ranges::max(epoch[i]) - std::ranges::min(epoch[i]);
    rises += i > 0 && epoch[i][0] > epoch[i - 1][0] ? 1 : 0;
  }
  EXPECT_LT(spread / 128, 1024 / 16);  // At random it would be 7/9 of the range.
  EXPECT_NEAR(rises, 64, 4 * std::sqrt(128 / 12.0));
}

TEST(BatchOrder, ABatchIsNoLargerThanTheData) {
  EXPECT_EQ(order_of(3, 16).batch_size(), 3);
  EXPECT_EQ(batches(order_of(3, 16), 1, 2), (Batches{{0, 1, 2}, {0, 1, 2}}));
}

}  // namespace
}  // namespace ocd::test
