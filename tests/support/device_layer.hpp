// A recurrent layer's problem on a device, ready to run.
#pragma once

#include <ocd/recurrent.hpp>

#include <cstdint>
#include <vector>

#include "host/device/device.hpp"
#include "tests/reference/recurrent.hpp"
#include "tests/support/device_array.hpp"
#include "tests/support/layer_problem.hpp"

namespace ocd::test {

/// The arguments of both passes.
struct LayerArguments {
  RecurrentOptions options;
  RecurrentInputs inputs;
  RecurrentOutputs outputs;
  RecurrentOutputGradients from;
  RecurrentInputGradients to;
  Bytes workspace;
};

/// What both passes write. A part that was not asked for is empty.
struct LayerResults {
  reference::LayerOutputs outputs;
  reference::LayerInputs gradients;
};

/// A hidden and a cell state, each of which may be absent.
class DeviceState {
 public:
  /// To be written.
  DeviceState(Device& device, const reference::Layer& layer)
      : hidden_(device, {layer.directions(), layer.shape.batch, layer.shape.hidden}),
        cell_(device, hidden_.view().shape),
        has_cell_(layer.cell == Cell::lstm) {}

  /// To be read.
  DeviceState(Device& device, const reference::Layer& layer, const std::vector<double>& hidden,
              const std::vector<double>& cell)
      : DeviceState(device, layer) {
    has_hidden_ = !hidden.empty();
    has_cell_ = !cell.empty();
    if (has_hidden_) {
      hidden_.upload(hidden);
    }
    if (has_cell_) {
      cell_.upload(cell);
    }
  }

  template <class T>
  RecurrentState<T> views() const {
    return {has_hidden_ ? hidden_.view() : View<float, 3>{},
            has_cell_ ? cell_.view() : View<float, 3>{}};
  }

  void poison() {
    hidden_.poison();
    cell_.poison();
  }

  std::vector<double> hidden() const { return hidden_.download(); }
  std::vector<double> cell() const { return cell_.download(); }

 private:
  DeviceArray<float, 3> hidden_;
  DeviceArray<float, 3> cell_;
  bool has_hidden_ = true;
  bool has_cell_;
};

/// Asks for every output. To leave one out, or to spoil an argument, edit `arguments()`.
class DeviceLayer {
 public:
  /// The problem's cell and direction replace those of `options`.
  DeviceLayer(Device& device, const RecurrentOptions& options, const LayerProblem& problem)
      : DeviceLayer(device, completed(options, problem.layer), problem.layer, problem.inputs,
                    problem.output_gradients) {}

  LayerArguments& arguments() { return arguments_; }

  void forward() {
    const auto& [options, inputs, outputs, from, to, workspace] = arguments_;
    device_.recurrent_forward(options, inputs, outputs, workspace);
  }

  void backward() {
    const auto& [options, inputs, outputs, from, to, workspace] = arguments_;
    device_.recurrent_backward(options, inputs, from, to, workspace);
  }

  /// Both passes. Each starts from poisoned outputs and a poisoned workspace.
  LayerResults run() {
    poison();
    forward();
    workspace_.poison();
    backward();
    return results();
  }

  void poison() {
    outputs_.poison();
    final_.poison();
    d_sequences_.poison();
    d_input_weights_.poison();
    d_recurrent_weights_.poison();
    d_input_bias_.poison();
    d_recurrent_bias_.poison();
    d_initial_.poison();
    tape_.poison();
    workspace_.poison();
  }

  LayerResults results() const {
    const std::vector<double> absent;
    const auto& [options, inputs, outputs, from, to, workspace] = arguments_;
    return {.outputs = {.sequences = outputs_.download(),
                        .final_hidden = outputs.final.hidden ? final_.hidden() : absent,
                        .final_cell = outputs.final.cell ? final_.cell() : absent},
            .gradients = {.sequences = to.sequences ? d_sequences_.download() : absent,
                          .input_weights = d_input_weights_.download(),
                          .recurrent_weights = d_recurrent_weights_.download(),
                          .input_bias = d_input_bias_.download(),
                          .recurrent_bias = d_recurrent_bias_.download(),
                          .initial_hidden = to.initial.hidden ? d_initial_.hidden() : absent,
                          .initial_cell = to.initial.cell ? d_initial_.cell() : absent}};
  }

  std::vector<double> recurrent_weight_gradient() const { return d_recurrent_weights_.download(); }

 private:
  static RecurrentOptions completed(RecurrentOptions options, const reference::Layer& layer) {
    options.cell = layer.cell;
    options.direction = layer.direction;
    return options;
  }

  DeviceLayer(Device& device, const RecurrentOptions& options, const reference::Layer& layer,
              const reference::LayerInputs& inputs, const reference::LayerOutputs& from)
      : device_(device),
        type_(storage_type(options.precision)),
        plan_(device.plan_recurrent(options, layer.shape)),
        lengths_(device, {std::ssize(layer.lengths)}, layer.lengths),
        sequences_(device, {layer.shape.steps, layer.shape.batch, layer.shape.input},
                   inputs.sequences, type_),
        input_weights_(device, {layer.directions(), layer.gate_rows(), layer.shape.input},
                       inputs.input_weights, type_),
        recurrent_weights_(device, {layer.directions(), layer.gate_rows(), layer.shape.hidden},
                           inputs.recurrent_weights, type_),
        input_bias_(device, {layer.directions(), layer.gate_rows()}, inputs.input_bias),
        recurrent_bias_(device, input_bias_.view().shape, inputs.recurrent_bias),
        initial_(device, layer, inputs.initial_hidden, inputs.initial_cell),
        outputs_(device,
                 {layer.shape.steps, layer.shape.batch, layer.directions() * layer.shape.hidden},
                 type_),
        final_(device, layer),
        d_outputs_(device, outputs_.view().shape, from.sequences, type_),
        d_final_(device, layer, from.final_hidden, from.final_cell),
        d_sequences_(device, sequences_.view().shape, type_),
        d_input_weights_(device, input_weights_.view().shape),
        d_recurrent_weights_(device, recurrent_weights_.view().shape),
        d_input_bias_(device, input_bias_.view().shape),
        d_recurrent_bias_(device, input_bias_.view().shape),
        d_initial_(device, layer),
        tape_(device, plan_.tape_bytes),
        workspace_(device, plan_.workspace_bytes),
        arguments_(all_arguments(options)) {}

  LayerArguments all_arguments(const RecurrentOptions& options) const {
    return {.options = options,
            .inputs = {.sequences = sequences_.view(),
                       .lengths =
                           lengths_.view().size() > 0 ? lengths_.view() : View<std::int32_t, 1>{},
                       .weights = {input_weights_.view(), recurrent_weights_.view(),
                                   input_bias_.view(), recurrent_bias_.view()},
                       .initial = initial_.views<const float>()},
            .outputs = {outputs_.view(), final_.views<float>(), tape_.bytes()},
            .from = {d_outputs_.view(), d_final_.views<const float>(), tape_.bytes()},
            .to = {.sequences = d_sequences_.view(),
                   .weights = {d_input_weights_.view(), d_recurrent_weights_.view(),
                               d_input_bias_.view(), d_recurrent_bias_.view()},
                   .initial = d_initial_.views<float>()},
            .workspace = workspace_.bytes()};
  }

  Device& device_;
  RealType type_;
  RecurrentPlan plan_;

  DeviceArray<std::int32_t, 1> lengths_;
  DeviceArray<Real, 3> sequences_;
  DeviceArray<Real, 3> input_weights_;
  DeviceArray<Real, 3> recurrent_weights_;
  DeviceArray<float, 2> input_bias_;
  DeviceArray<float, 2> recurrent_bias_;
  DeviceState initial_;
  DeviceArray<Real, 3> outputs_;
  DeviceState final_;

  DeviceArray<Real, 3> d_outputs_;
  DeviceState d_final_;
  DeviceArray<Real, 3> d_sequences_;
  DeviceArray<float, 3> d_input_weights_;
  DeviceArray<float, 3> d_recurrent_weights_;
  DeviceArray<float, 2> d_input_bias_;
  DeviceArray<float, 2> d_recurrent_bias_;
  DeviceState d_initial_;

  DeviceBytes tape_;
  DeviceBytes workspace_;
  LayerArguments arguments_;
};

}  // namespace ocd::test
