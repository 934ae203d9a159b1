// The loss against the dense reference, on random rows of every size and layout.
#include <gtest/gtest.h>

#include <ocd/loss.hpp>

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <vector>

#include "tests/kernels/loss_checks.hpp"

namespace ocd::test {
namespace {

constexpr Index kKibibyte = 1024;
constexpr Token kEnd = 1;
constexpr LossOptions kSoftTarget{.temperature = 0.5F, .smoothing = 0.1F, .end_token = kEnd};

class LossTest : public LossKernelTest {
 protected:
  /// An empty set makes a row of padding, whose logits are NaN.
  reference::LossRow random_row(Index vocabulary, Index set_size) {
    std::vector<Token> set(vocabulary);
    std::iota(set.begin(), set.end(), 0);
    std::ranges::shuffle(set, random_.engine());
    set.resize(std::min(set_size, vocabulary));
    return {.logits =
                set.empty() ? std::vector(vocabulary, kNan) : random_.reals(vocabulary, 6, type()),
            .set = set,
            .end_regret = std::ranges::count(set, kEnd) > 0 ? 0 : random_.integer(1, 4)};
  }

  /// One step, with a row for each size of set.
  LossProblem problem(Index vocabulary, const std::vector<Index>& set_sizes) {
    LossProblem made{.steps = 1, .batch = std::ssize(set_sizes), .vocabulary = vocabulary};
    for (const Index size : set_sizes) {
      made.rows.push_back(random_row(vocabulary, size));
    }
    return made;
  }

  /// Two steps of three rows.
  LossProblem problem(Index vocabulary) {
    LossProblem made = problem(vocabulary, {1, 2, 0, vocabulary, 5, vocabulary / 2});
    made.steps = 2;
    made.batch = 3;
    return made;
  }

  /// Where `resident` does not fit, forcing it must throw, and `automatic` must be right.
  void check_or_fall_back(DeviceLoss& loss, const LossProblem& problem, bool fits) {
    if (variant().strategy == LossStrategy::resident && !fits) {
      EXPECT_TRUE(refuses("resident", [&] { loss.run(); }));
      loss.arguments().options.strategy = LossStrategy::automatic;
    }
    loss.run();
    expect_solved(loss, problem);
  }

  void check_long_row(Index vocabulary, const LossOptions& options, const LossLayout& layout) {
    LossProblem row = problem(vocabulary, {1});
    row.rows[0].set = {static_cast<Token>(vocabulary - 1), 0, static_cast<Token>(vocabulary / 2)};
    row.rows[0].end_regret = 2;
    DeviceLoss loss = on_device(row, options, layout);
    const Index limit = (has_clusters() ? 1024 : 128) * kKibibyte;
    check_or_fall_back(loss, row, vocabulary * size_of(type()) <= limit);
  }

  /// A row's size counts from the 16-byte boundary before it.
  void check_rows_around(Index limit) {
    check_long_row(limit, {}, {});
    check_long_row(limit - 8, {}, {.offset = 3});
    check_long_row(limit + 1, kSoftTarget, {.offset = 3, .in_place = true});
  }

 private:
  Random random_;
};

TEST_P(LossTest, TakesShortRows) {
  for (const Index vocabulary : {2, 3, 7, 8, 9, 31, 32, 33, 64, 127, 129, 256, 257, 513}) {
    check(problem(vocabulary));
  }
}

TEST_P(LossTest, TakesRowsOfThousands) {
  for (const Index vocabulary : {1000, 1024, 1025, 2049, 4096, 4097, 10'001}) {
    check(problem(vocabulary, {3, 0, vocabulary}), {}, {.in_place = true});
  }
}

TEST_P(LossTest, TakesRowsAroundTheLimitOfOneBlock) {
  const Index limit = 128 * kKibibyte / size_of(type());
  check_long_row(limit / 2 + 1, {}, {});
  check_rows_around(limit);
}

TEST_P(LossTest, TakesRowsOfAQuarterOfAMillion) {
  check_long_row(250'001, {}, {.in_place = true});
}

TEST_P(LossTest, TakesAnyNumberOfRows) {
  check({.steps = 0, .batch = 3, .vocabulary = 5});
  check({.steps = 3, .batch = 0, .vocabulary = 5});
  check(problem(30, std::vector<Index>(131, 2)));
}

TEST_P(LossTest, TakesUnalignedRowsInPlaceOrNot) {
  for (const Index vocabulary : {2, 13, 64, 301}) {
    for (const Index offset : {1, 2, 7}) {
      SCOPED_TRACE(testing::Message() << "offset " << offset);
      check(problem(vocabulary), {}, {.offset = offset, .gap = 3, .in_place = offset != 2});
    }
  }
}

TEST_P(LossTest, LeavesTheGapsBetweenRowsAlone) {
  check(problem(5), {}, {.gap = 2});
  check(problem(5), {}, {.gap = 2, .in_place = true});
}

TEST_P(LossTest, TakesBatchMajorLogits) {
  check(problem(37), {}, {.gap = 1, .batch_major = true});
}

TEST_P(LossTest, TakesAGradientAlignedUnlikeItsLogits) {
  const LossProblem given = problem(40);
  DeviceLoss loss = on_device(given, {}, {.offset = 1});
  DeviceLoss aligned = on_device(given);
  loss.arguments().logits = aligned.arguments().logits;
  check_or_fall_back(loss, given, false);
}

TEST_P(LossTest, GivesTheSameLossWithoutAGradient) {
  for (const Index vocabulary : {29, 1500}) {
    const LossProblem given = problem(vocabulary);
    DeviceLoss loss = on_device(given, kSoftTarget, {.in_place = true});
    loss.arguments().outputs.gradient = {};
    loss.run();
    const std::vector<reference::RowLoss> results = loss.results();
    for (std::size_t row = 0; row < results.size(); ++row) {
      const double expected = reference::row_loss(given.rows[row], kSoftTarget).loss;
      EXPECT_NEAR(results[row].loss, expected, kArithmetic * (1 + expected));
    }
    EXPECT_TRUE(identical(results[0].gradient, given.rows[0].logits)) << "the logits changed";
  }
}

TEST_P(LossTest, AppliesEachOption) {
  for (const Index vocabulary : {2, 30, 1100}) {
    check(problem(vocabulary), {.smoothing = 0.1F});
    check(problem(vocabulary), {.smoothing = 1});
    check(problem(vocabulary), {.temperature = 0.2F, .end_token = kEnd});
    check(problem(vocabulary), {.gradient_scale = -0.25F});
    check(problem(vocabulary), kSoftTarget, {.offset = 1, .in_place = true});
  }
}

TEST_P(LossTest, TakesExtremeTemperatures) {
  check(problem(30), {.temperature = 1e-3F, .end_token = kEnd});
  check(problem(30), {.temperature = 1e3F, .end_token = kEnd});
}

TEST_P(LossTest, TreatsTheEndTokenLikeAnyOtherWithoutRegrets) {
  LossProblem given = problem(30);
  for (reference::LossRow& row : given.rows) {
    row.end_regret = 1;
  }
  DeviceLoss loss = on_device(given, kSoftTarget);
  loss.arguments().targets.end_regrets = {};
  loss.run();
  expect_solved(loss, given);
}

TEST_P(LossTest, LetsTheSetDecideWhetherTheEndTokenIsInIt) {
  LossProblem given = problem(5, {1, 1});
  given.rows[0].set = {kEnd};
  given.rows[0].end_regret = 2;
  given.rows[1].set = {3};
  given.rows[1].end_regret = 0;
  check(given, kSoftTarget);
}

TEST_P(LossTest, GivesIllegalTokensNoMass) {
  // All but the last 20 are illegal, the end token among them. That is many whole tiles of the
  // longer row.
  for (const Token vocabulary : {30, 5000}) {
    LossProblem given = problem(vocabulary, {1});
    std::fill_n(given.rows[0].logits.begin(), vocabulary - 20, -kInfinity);
    given.rows[0].set = {vocabulary - 1, vocabulary - 20};
    check(given);
    check(given, kSoftTarget);
  }
}

TEST_P(LossTest, RepeatsBitForBitInAGraph) {
  const LossProblem given = problem(1500);
  DeviceLoss launched = on_device(given, kSoftTarget);
  launched.run();
  DeviceLoss replayed = on_device(given, kSoftTarget);
  Graph graph;
  for (int replay = 0; replay < 2; ++replay) {
    device().replay(graph, [&] { replayed.run(); });
    EXPECT_TRUE(replayed.results() == launched.results());
  }
}

TEST_P(LossTest, RefusesBadArguments) {
  const auto refused = [&](std::string_view argument,
                           const std::function<void(LossArguments&)>& spoil) {
    DeviceLoss loss = on_device(problem(8));
    spoil(loss.arguments());
    return refuses(argument, [&] { loss.run(); });
  };
  EXPECT_TRUE(refused("temperature", [](auto& call) { call.options.temperature = -1; }));
  EXPECT_TRUE(refused("smoothing", [](auto& call) { call.options.smoothing = 1.5F; }));
  EXPECT_TRUE(refused("end_token", [](auto& call) {
    call.options.temperature = 1;
    call.options.end_token = 8;
  }));
  EXPECT_TRUE(refused("logits", [](auto& call) { call.logits.strides[2] = 2; }));
  EXPECT_TRUE(refused("tokens", [](auto& call) { call.targets.tokens.shape[0] = 1; }));
  EXPECT_TRUE(refused("counts", [](auto& call) { call.targets.counts = {}; }));
  EXPECT_TRUE(refused("end_regrets", [](auto& call) { call.targets.end_regrets.shape[1] = 1; }));
  EXPECT_TRUE(refused("losses", [](auto& call) { call.outputs.losses.shape[1] = 1; }));
  EXPECT_TRUE(refused("gradient", [](auto& call) { call.outputs.gradient.shape[2] = 7; }));
}

INSTANTIATE_TEST_SUITE_P(Cpu, LossTest, cpu_losses(), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LossTest, cuda_losses(), testing::PrintToStringParamName());

class LargeLossTest : public LossTest {};

TEST_P(LargeLossTest, TakesManyLongRowsAndRowsAroundTheLimitOfACluster) {
  std::vector<Index> set_sizes(40, 7);
  set_sizes[3] = 0;
  set_sizes[5] = 250'001;
  const LossProblem given = problem(250'001, set_sizes);
  DeviceLoss loss = on_device(given, kSoftTarget, {.in_place = true});
  check_or_fall_back(loss, given, has_clusters());

  check_rows_around(1024 * kKibibyte / size_of(type()));
}

INSTANTIATE_TEST_SUITE_P(Cuda, LargeLossTest, cuda_losses(), testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
