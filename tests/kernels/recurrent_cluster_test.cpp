// The cluster strategy: where it fits, and each width and cluster size that it takes.
#include <gtest/gtest.h>

#include <ocd/recurrent.hpp>

#include <stdexcept>
#include <vector>

#include "tests/kernels/recurrent_checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

class ClusterTest : public VariantTest<Cell> {
 protected:
  Precision precision() const override { return Precision::bf16; }

  RecurrentOptions options(RecurrentStrategy strategy, int cluster_blocks = 0) const {
    return {variant(), Direction::both, Precision::bf16, strategy, cluster_blocks};
  }

  bool fits(Index hidden) { return hidden % 8 == 0 && hidden <= (has_clusters() ? 384 : 128); }

  bool accepts(const RecurrentOptions& options, const RecurrentShape& shape) {
    try {
      device().plan_recurrent(options, shape);
      return true;
    } catch (const std::invalid_argument&) {
      return false;
    }
  }

  /// The cluster strategy with each size that takes the shape, or else `automatic` alone.
  std::vector<RecurrentOptions> every_cluster_size(const RecurrentShape& shape) {
    std::vector<RecurrentOptions> accepted;
    for (const int blocks : {1, 2, 4, 8, 12, 16}) {
      if (const RecurrentOptions forced = options(RecurrentStrategy::cluster, blocks);
          accepts(forced, shape)) {
        EXPECT_EQ(device().plan_recurrent(forced, shape).cluster_blocks, blocks);
        accepted.push_back(forced);
      }
    }
    EXPECT_EQ(!accepted.empty(), fits(shape.hidden));
    return accepted.empty() ? std::vector{options(RecurrentStrategy::automatic)} : accepted;
  }

  void check_every_cluster_size(const RecurrentShape& shape) {
    const LayerProblem problem = ragged_problem(options(RecurrentStrategy::automatic), shape);
    const LayerResults expected = reference_results(problem);
    for (const RecurrentOptions& sized : every_cluster_size(shape)) {
      SCOPED_TRACE(testing::Message()
                   << "hidden " << shape.hidden << ", blocks " << sized.cluster_blocks);
      check_layer(device(), sized, problem, expected);
    }
  }
};

TEST_P(ClusterTest, IsTheDefaultWhereItFitsAndIsRefusedElsewhere) {
  for (Index hidden = 1; hidden <= 400; ++hidden) {
    SCOPED_TRACE(testing::Message() << "hidden " << hidden);
    const RecurrentShape shape{.steps = 20, .batch = 32, .input = 40, .hidden = hidden};
    EXPECT_EQ(device().plan_recurrent(options(RecurrentStrategy::automatic), shape).strategy,
              fits(hidden) ? RecurrentStrategy::cluster : RecurrentStrategy::general);
    EXPECT_EQ(accepts(options(RecurrentStrategy::cluster), shape), fits(hidden));
  }
}

TEST_P(ClusterTest, IsForBf16Alone) {
  const RecurrentShape shape{.steps = 20, .batch = 32, .input = 40, .hidden = 64};
  for (const Precision other : {Precision::fp32, Precision::tf32}) {
    RecurrentOptions asked{.cell = variant(), .precision = other};
    EXPECT_EQ(device().plan_recurrent(asked, shape).strategy, RecurrentStrategy::general);
    asked.strategy = RecurrentStrategy::cluster;
    EXPECT_FALSE(accepts(asked, shape));
  }
}

// Nine steps take a prefetch ring of four round twice.
TEST_P(ClusterTest, MatchesTheReferenceAtTheTunedWidths) {
  for (const Index hidden : {64, 128, 256, 384}) {
    check_every_cluster_size({.steps = 9, .batch = 3, .input = 8, .hidden = hidden});
  }
}

TEST_P(ClusterTest, MatchesTheReferenceAtTheWidthsBetween) {
  for (const Index hidden : {8, 40, 56, 72, 104, 136, 168, 200, 232, 264, 296, 344, 376}) {
    check_every_cluster_size({.steps = 3, .batch = 3, .input = 5, .hidden = hidden});
  }
}

TEST_P(ClusterTest, SplitsABatchAmongClusters) {
  check_every_cluster_size({.steps = 5, .batch = 17, .input = 5, .hidden = 96});
}

TEST_P(ClusterTest, RefusesAMisalignedView) {
  const RecurrentOptions forced = options(RecurrentStrategy::cluster);
  DeviceLayer layer(device(), forced,
                    ragged_problem(forced, {.steps = 2, .batch = 1, .input = 8, .hidden = 8}));
  View<Real, 3>& sequences = layer.arguments().outputs.sequences;
  const DeviceArray<Real, 1> longer(device(), {sequences.size() + 1}, RealType::bf16);
  sequences.data = longer.view().data + 1;
  EXPECT_TRUE(refuses("align", [&] { layer.forward(); }));
}

class LargeClusterTest : public ClusterTest {};

// A missing fence shows only on real hardware, and only now and then. The fp64 reference would take
// minutes here, so the general strategy in fp32 stands in for it.
TEST_P(LargeClusterTest, IsRightAndRepeatsBitForBit) {
  constexpr int kRepeats = 30;
  for (const RecurrentShape& shape : {RecurrentShape{200, 32, 40, 256}, {200, 67, 40, 384}}) {
    const LayerProblem problem = ragged_problem(options(RecurrentStrategy::automatic), shape);
    const LayerResults expected = DeviceLayer(device(), {}, problem).run();

    for (const RecurrentOptions& sized : every_cluster_size(shape)) {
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
}

TEST_P(LargeClusterTest, TakesMoreClustersThanTheCardHolds) {
  check_every_cluster_size({.steps = 3, .batch = 1203, .input = 8, .hidden = 64});
}

const auto kCells = testing::Values(Variant{"Lstm", Cell::lstm}, Variant{"Gru", Cell::gru});

INSTANTIATE_TEST_SUITE_P(Cuda, ClusterTest, kCells, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Cuda, LargeClusterTest, kCells, testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
