#include "bench/recurrent_problem.hpp"

#include <set>
#include <utility>

#include "bench/case.hpp"
#include "bench/ocd_layer.hpp"
#include "tests/reference/error.hpp"
#include "tests/reference/recurrent.hpp"

namespace ocd::bench {
namespace {

/// Where each gradient is, here and in the reference.
struct Gradient {
  const char* name;
  Tensor LayerTensors::* tensor;
  std::vector<double> reference::LayerInputs::* values;
};

constexpr Gradient kGradients[] = {
    {"input gradient", &LayerTensors::sequences, &reference::LayerInputs::sequences},
    {"input weight gradient", &LayerTensors::input_weights, &reference::LayerInputs::input_weights},
    {"recurrent weight gradient", &LayerTensors::recurrent_weights,
     &reference::LayerInputs::recurrent_weights},
    {"input bias gradient", &LayerTensors::input_bias, &reference::LayerInputs::input_bias},
    {"recurrent bias gradient", &LayerTensors::recurrent_bias,
     &reference::LayerInputs::recurrent_bias},
};

double tolerance_of(Precision precision) {
  switch (precision) {
    case Precision::fp32:
      return 1e-3;
    case Precision::tf32:
      return 5e-3;
    default:
      return 5e-2;
  }
}

LayerResults baseline(const RecurrentData& data) {
  OcdLayer layer(data, {.cell = data.spec.cell,
                        .direction = Direction::both,
                        .precision = Precision::fp32,
                        .strategy = RecurrentStrategy::general});
  layer.enqueue(Pass::train);
  return std::move(layer).take_results();
}

void verify_baseline(Cell cell, Index hidden) {
  const RecurrentData data({.cell = cell, .steps = 3, .batch = 2, .hidden = hidden});
  const LayerResults actual = baseline(data);
  const auto compare = [](const std::string& name, const Tensor& tensor, const auto& expected) {
    require_close("baseline " + name, reference::relative_error(tensor.download(), expected),
                  tolerance_of(Precision::fp32));
  };

  const reference::Layer layer{cell, Direction::both, data.spec.shape(), data.lengths};
  reference::LayerInputs inputs;
  for (const Gradient& part : kGradients) {
    inputs.*part.values = (data.inputs.*part.tensor).download();
  }
  compare("output", actual.outputs, reference::layer_forward(layer, inputs).sequences);

  const reference::LayerInputs expected =
      reference::layer_backward(layer, inputs, {.sequences = data.output_gradient.download()});
  for (const Gradient& part : kGradients) {
    compare(part.name, actual.gradients.*part.tensor, expected.*part.values);
  }
}

LayerResults verified_baseline(const RecurrentData& data) {
  static std::set<std::pair<Cell, Index>> verified;
  const std::pair layer{data.spec.cell, data.spec.hidden};
  if (!verified.contains(layer)) {
    verify_baseline(layer.first, layer.second);
    verified.insert(layer);
  }
  return baseline(data);
}

}  // namespace

RecurrentProblem::RecurrentProblem(const RecurrentSpec& wanted)
    : RecurrentData(wanted), expected_(verified_baseline(*this)) {}

void RecurrentProblem::verify(const LayerResults& results, Pass pass, Precision precision) const {
  const double tolerance = tolerance_of(precision);
  require_close("output", relative_error(results.outputs, expected_.outputs), tolerance);
  if (pass == Pass::forward) {
    return;
  }
  for (const Gradient& part : kGradients) {
    require_close(part.name,
                  relative_error(results.gradients.*part.tensor, expected_.gradients.*part.tensor),
                  tolerance);
  }
}

}  // namespace ocd::bench
