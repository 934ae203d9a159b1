// The two persistent strategies: where they fit, and each tile that they have.
#include <gtest/gtest.h>

#include <ocd/recurrent.hpp>

#include <stdexcept>
#include <vector>

#include "tests/kernels/recurrent_checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

/// The variant names a cell and a strategy.
class PersistentTest : public VariantTest<RecurrentOptions> {
 protected:
  Precision precision() const override { return Precision::bf16; }

  RecurrentOptions options(RecurrentStrategy strategy, int blocks = 0) const {
    return {variant().cell, Direction::both, Precision::bf16, strategy, blocks};
  }

  /// What the header promises on this card, which is taken to have 32 SMs or more.
  Index widest(RecurrentStrategy strategy) {
    DeviceLimits limits;
#if OCD_WITH_CUDA
    limits = device().context().limits();
#endif
    if (strategy == RecurrentStrategy::cluster) {
      return limits.large_clusters ? 512 : has_clusters() ? 384 : 128;
    }
    return limits.cooperative_blocks >= 64 ? 1024 : limits.cooperative_blocks >= 48 ? 768 : 512;
  }

  bool accepts(const RecurrentOptions& options, const RecurrentShape& shape) {
    try {
      device().plan_recurrent(options, shape);
      return true;
    } catch (const std::invalid_argument&) {
      return false;
    }
  }

  /// The strategy with each number of blocks that takes the shape. Past a width of 256, 16 blocks
  /// mean the tile of 512, which is left to the layers that need it.
  std::vector<RecurrentOptions> every_size(const RecurrentShape& shape) {
    std::vector<RecurrentOptions> accepted;
    for (const int blocks : {1, 2, 4, 8, 12, 16, 24, 32, 48, 64}) {
      const RecurrentOptions forced = options(variant().strategy, blocks);
      const bool oversized = blocks == 16 && shape.hidden > 256 && shape.hidden <= 384;
      if (!oversized && accepts(forced, shape)) {
        EXPECT_EQ(device().plan_recurrent(forced, shape).cluster_blocks, blocks);
        accepted.push_back(forced);
      }
    }
    return accepted;
  }

  /// These two do nothing with a layer that is too wide for the card.
  void check_every_size(const RecurrentShape& shape) {
    if (shape.hidden > widest(variant().strategy)) {
      return;
    }
    const LayerProblem problem = ragged_problem(variant(), shape);
    const LayerResults expected = reference_results(problem);
    const std::vector<RecurrentOptions> sizes = every_size(shape);
    EXPECT_FALSE(sizes.empty());
    for (const RecurrentOptions& sized : sizes) {
      SCOPED_TRACE(testing::Message()
                   << "hidden " << shape.hidden << ", blocks " << sized.cluster_blocks);
      check_layer(device(), sized, problem, expected);
    }
  }

  void check_one_size(const RecurrentShape& shape, Direction direction, int blocks = 0) {
    if (shape.hidden > widest(variant().strategy)) {
      return;
    }
    SCOPED_TRACE(testing::Message() << "hidden " << shape.hidden << ", batch " << shape.batch);
    const LayerProblem problem =
        random_problem({variant().cell, direction, shape, ragged_lengths(shape)}, RealType::bf16);
    check_layer(device(), options(variant().strategy, blocks), problem, reference_results(problem));
  }

  /// A missing fence shows only on real hardware, and only now and then. The fp64 reference would
  /// take minutes here, so the general strategy in fp32 stands in for it.
  void check_repeats(const RecurrentShape& shape) {
    constexpr int kRepeats = 30;
    const LayerProblem problem = ragged_problem(variant(), shape);
    const LayerResults expected = DeviceLayer(device(), {}, problem).run();

    for (const RecurrentOptions& sized : every_size(shape)) {
      SCOPED_TRACE(testing::Message()
                   << "hidden " << shape.hidden << ", blocks " << sized.cluster_blocks);
      DeviceLayer layer(device(), sized, problem);
      const LayerResults first = layer.run();
      expect_close(first, expected, tolerance_of(Precision::bf16));

      // Every state and every gate's gradient reaches the recurrent weights' gradient, which is
      // far quicker to fetch than they are.
      for (int repeat = 0; repeat < kRepeats; ++repeat) {
        layer.forward();
        layer.backward();
        ASSERT_TRUE(identical(layer.recurrent_weight_gradient(), first.gradients.recurrent_weights))
            << "repeat " << repeat;
      }
      expect_identical(layer.run(), first);
    }
  }
};

TEST_P(PersistentTest, IsTheDefaultWhereItFitsBestAndIsRefusedWhereItDoesNotFit) {
  const RecurrentStrategy strategy = variant().strategy;
  const Index narrower =
      strategy == RecurrentStrategy::grid ? widest(RecurrentStrategy::cluster) : 0;
  for (Index hidden = 1; hidden <= 1040; ++hidden) {
    const RecurrentShape shape{.steps = 20, .batch = 256, .input = 40, .hidden = hidden};
    const bool fits = hidden <= widest(strategy);
    const RecurrentPlan plan =
        device().plan_recurrent(options(RecurrentStrategy::automatic), shape);
    EXPECT_EQ(plan.strategy == strategy, fits && hidden > narrower) << "hidden " << hidden;
    EXPECT_EQ(accepts(variant(), shape), fits) << "hidden " << hidden;
  }
}

TEST_P(PersistentTest, IsForBf16Alone) {
  const RecurrentShape shape{.steps = 20, .batch = 32, .input = 40, .hidden = 64};
  for (const Precision other : {Precision::fp32, Precision::tf32}) {
    RecurrentOptions asked{.cell = variant().cell, .precision = other};
    EXPECT_EQ(device().plan_recurrent(asked, shape).strategy, RecurrentStrategy::general);
    asked.strategy = variant().strategy;
    EXPECT_FALSE(accepts(asked, shape));
  }
}

TEST_P(PersistentTest, TakesMisalignedViews) {
  const LayerProblem problem =
      ragged_problem(variant(), {.steps = 2, .batch = 3, .input = 8, .hidden = 16});
  DeviceLayer layer(device(), variant(), problem);
  const LayerResults aligned = layer.run();

  const auto shifted = [&](auto& view, std::vector<double> values) {
    values.insert(values.begin(), kNan);
    DeviceArray<Real, 1> longer(device(), {std::ssize(values)}, values, RealType::bf16);
    view.data = longer.view().data + 1;
    return longer;
  };
  LayerArguments& call = layer.arguments();
  const auto weights = shifted(call.inputs.weights.recurrent, problem.inputs.recurrent_weights);
  const auto gradient = shifted(call.from.sequences, problem.output_gradients.sequences);
  const auto outputs =
      shifted(call.outputs.sequences, std::vector(aligned.outputs.sequences.size(), kNan));
  LayerResults misaligned = layer.run();
  const std::vector<double> written = outputs.download();
  misaligned.outputs.sequences.assign(written.begin() + 1, written.end());
  expect_identical(misaligned, aligned);
}

class ClusterTest : public PersistentTest {};

// Nine steps take a prefetch ring of four round twice.
TEST_P(ClusterTest, MatchesTheReferenceAtTheTunedWidths) {
  for (const Index hidden : {64, 128, 256, 384}) {
    check_every_size({.steps = 9, .batch = 3, .input = 8, .hidden = hidden});
  }
}

TEST_P(ClusterTest, MatchesTheReferenceAtTheWidthsBetween) {
  for (const Index hidden : {8, 40, 56, 65, 104, 136, 168, 200, 232, 264, 296, 344, 376}) {
    check_every_size({.steps = 3, .batch = 3, .input = 5, .hidden = hidden});
  }
}

TEST_P(ClusterTest, SplitsABatchAmongClusters) {
  check_every_size({.steps = 5, .batch = 17, .input = 5, .hidden = 96});
}

TEST_P(ClusterTest, TakesTwoGroupsOfSequencesInTheWidestTile) {
  check_one_size({.steps = 3, .batch = 17, .input = 5, .hidden = 512}, Direction::reverse);
}

class GridTest : public PersistentTest {};

TEST_P(GridTest, IsNotTheDefaultPastABatchOf256ButIsStillPlannedFor) {
  const RecurrentOptions open = options(RecurrentStrategy::automatic);
  RecurrentShape shape{
      .steps = 2, .batch = 256, .input = 8, .hidden = widest(RecurrentStrategy::cluster) + 1};
  const RecurrentPlan small = device().plan_recurrent(open, shape);
  ++shape.batch;
  const RecurrentPlan large = device().plan_recurrent(open, shape);
  EXPECT_EQ(large.strategy, RecurrentStrategy::general);
  EXPECT_GE(large.tape_bytes, small.tape_bytes);
  EXPECT_GE(large.workspace_bytes, small.workspace_bytes);
}

TEST_P(GridTest, MatchesTheReferenceInTheNarrowTiles) {
  for (const Index hidden : {128, 129, 384}) {
    check_one_size({.steps = 3, .batch = 9, .input = 5, .hidden = hidden}, Direction::forward);
  }
}

// The first crew has all four groups, and the second has one sequence.
TEST_P(GridTest, TakesFourGroupsOfSequences) {
  check_one_size({.steps = 3, .batch = 33, .input = 5, .hidden = 392}, Direction::reverse, 32);
}

TEST_P(GridTest, MatchesTheReferenceInTheWidestTile) {
  check_one_size({.steps = 2, .batch = 1, .input = 5, .hidden = 776}, Direction::forward);
}

// 18 crews of 8 blocks.
TEST_P(GridTest, TakesMoreCrewsThanTheCardHolds) {
  check_one_size({.steps = 2, .batch = 129, .input = 5, .hidden = 24}, Direction::both);
}

class LargeClusterTest : public PersistentTest {};

TEST_P(LargeClusterTest, IsRightAndRepeatsBitForBit) {
  for (const RecurrentShape& shape :
       {RecurrentShape{200, 32, 40, 256}, {200, 67, 40, 384}, {200, 67, 40, 512}}) {
    check_repeats(shape);
  }
}

TEST_P(LargeClusterTest, TakesMoreClustersThanTheCardHolds) {
  check_every_size({.steps = 3, .batch = 1203, .input = 8, .hidden = 64});
}

class LargeGridTest : public PersistentTest {};

TEST_P(LargeGridTest, IsRightAndRepeatsBitForBit) {
  for (const RecurrentShape& shape :
       {RecurrentShape{200, 32, 40, 256}, {200, 67, 40, 512}, {50, 256, 40, 1024}}) {
    check_repeats(shape);
  }
}

TEST_P(LargeGridTest, MatchesTheReferenceAtTheEdgesOfEveryTile) {
  for (const Index hidden : {256, 257, 385, 512, 513, 768, 769, 1024}) {
    check_one_size({.steps = 3, .batch = 17, .input = 5, .hidden = hidden}, Direction::both);
  }
}

auto both_cells(RecurrentStrategy strategy) {
  const RecurrentOptions lstm{.precision = Precision::bf16, .strategy = strategy};
  RecurrentOptions gru = lstm;
  gru.cell = Cell::gru;
  return testing::Values(Variant{"Lstm", lstm}, Variant{"Gru", gru});
}

const auto kClusters = both_cells(RecurrentStrategy::cluster);
const auto kGrids = both_cells(RecurrentStrategy::grid);

INSTANTIATE_TEST_SUITE_P(CudaCluster, PersistentTest, kClusters, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(CudaGrid, PersistentTest, kGrids, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, ClusterTest, kClusters, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, GridTest, kGrids, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LargeClusterTest, kClusters, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LargeGridTest, kGrids, testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
