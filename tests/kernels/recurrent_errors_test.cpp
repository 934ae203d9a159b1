// The recurrent layer refuses bad arguments, and says which.
#include <gtest/gtest.h>

#include <ocd/recurrent.hpp>

#include <functional>
#include <string_view>

#include "tests/kernels/recurrent_checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

class RecurrentErrorsTest : public VariantTest<RecurrentOptions> {
 protected:
  using Spoil = std::function<void(LayerArguments&)>;

  Precision precision() const override { return variant().precision; }

  testing::AssertionResult forward_refuses(std::string_view argument, const Spoil& spoil) {
    DeviceLayer layer = sound_layer();
    spoil(layer.arguments());
    return refuses(argument, [&] { layer.forward(); });
  }

  testing::AssertionResult backward_refuses(std::string_view argument, const Spoil& spoil) {
    DeviceLayer layer = sound_layer();
    spoil(layer.arguments());
    return refuses(argument, [&] { layer.backward(); });
  }

 private:
  DeviceLayer sound_layer() {
    return {device(), variant(),
            ragged_problem(variant(), {.steps = 4, .batch = 3, .input = 5, .hidden = 8})};
  }
};

TEST_P(RecurrentErrorsTest, ForwardRefusesShapesThatDisagree) {
  EXPECT_TRUE(forward_refuses("lengths", [](auto& call) { call.inputs.lengths.shape[0] = 2; }));
  EXPECT_TRUE(
      forward_refuses("weights.input", [](auto& call) { call.inputs.weights.input.shape[0] = 1; }));
  EXPECT_TRUE(forward_refuses("weights.recurrent",
                              [](auto& call) { call.inputs.weights.recurrent.shape[0] = 1; }));
  EXPECT_TRUE(forward_refuses("input_bias",
                              [](auto& call) { call.inputs.weights.input_bias.shape[0] = 1; }));
  EXPECT_TRUE(forward_refuses("initial.hidden",
                              [](auto& call) { call.inputs.initial.hidden.shape[0] = 1; }));
  EXPECT_TRUE(forward_refuses("outputs.sequences",
                              [](auto& call) { call.outputs.sequences.shape[0] = 3; }));
  EXPECT_TRUE(
      forward_refuses("final.cell", [](auto& call) { call.outputs.final.cell.shape[0] = 1; }));
}

TEST_P(RecurrentErrorsTest, BackwardRefusesShapesThatDisagree) {
  EXPECT_TRUE(
      backward_refuses("from.sequences", [](auto& call) { call.from.sequences.shape[0] = 3; }));
  EXPECT_TRUE(backward_refuses("to.sequences", [](auto& call) { call.to.sequences.shape[0] = 3; }));
  EXPECT_TRUE(backward_refuses("to.weights.recurrent",
                               [](auto& call) { call.to.weights.recurrent.shape[0] = 1; }));
  EXPECT_TRUE(backward_refuses("to.initial.hidden",
                               [](auto& call) { call.to.initial.hidden.shape[0] = 1; }));
}

TEST_P(RecurrentErrorsTest, RefusesNullForWhatIsNotOptional) {
  EXPECT_TRUE(forward_refuses("recurrent_bias",
                              [](auto& call) { call.inputs.weights.recurrent_bias.data = {}; }));
  EXPECT_TRUE(
      forward_refuses("outputs.sequences", [](auto& call) { call.outputs.sequences.data = {}; }));
  EXPECT_TRUE(backward_refuses("tape", [](auto& call) { call.from.tape = {}; }));
}

TEST_P(RecurrentErrorsTest, RefusesAViewThatIsNotDense) {
  EXPECT_TRUE(forward_refuses("inputs.sequences",
                              [](auto& call) { call.inputs.sequences.strides[0] *= 2; }));
}

TEST_P(RecurrentErrorsTest, RefusesTheWrongElementType) {
  EXPECT_TRUE(forward_refuses("inputs.sequences", [](auto& call) {
    auto& data = call.inputs.sequences.data;
    data = {data.address(), data.type() == RealType::bf16 ? RealType::fp32 : RealType::bf16};
  }));
}

TEST_P(RecurrentErrorsTest, RefusesTooLittleMemory) {
  EXPECT_TRUE(forward_refuses("workspace", [](auto& call) { call.workspace.size = 1; }));
  EXPECT_TRUE(backward_refuses("workspace", [](auto& call) { call.workspace.size = 1; }));
  EXPECT_TRUE(forward_refuses("tape", [](auto& call) { call.outputs.tape.size /= 2; }));
  EXPECT_TRUE(backward_refuses("tape", [](auto& call) { call.from.tape.size /= 2; }));
}

INSTANTIATE_TEST_SUITE_P(Cpu, RecurrentErrorsTest,
                         testing::Values(Variant{"Fp32", RecurrentOptions{}}),
                         testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(Cuda, RecurrentErrorsTest,
                         testing::Values(Variant{"Fp32", RecurrentOptions{}},
                                         Variant{"Bf16",
                                                 RecurrentOptions{.precision = Precision::bf16}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ocd::test
