// What every strategy of a recurrent layer shares: its checks, its memory, and the whole-sequence
// GEMMs before and after the time loop. A strategy supplies only the loop.
#pragma once

#include <ocd/recurrent.hpp>

#include "ops/arena.hpp"
#include "ops/cells.hpp"
#include "ops/checks.hpp"
#include "ops/primitives.hpp"

namespace ocd::ops {

/// The tape has room for whole groups of this many sequences, as persistent kernels need.
constexpr int kSequenceGroup = 8;

inline RealType real_type(Precision precision) {
  return precision == Precision::bf16 ? RealType::bf16 : RealType::fp32;
}

struct RecurrentLayer : RecurrentShape {
  Cell cell;
  RealType type;
  Index directions;
  Index gate_width;  ///< G * H
  bool first_is_reverse;

  RecurrentLayer(const RecurrentOptions& options, const RecurrentShape& shape)
      : RecurrentShape(shape),
        cell(options.cell),
        type(real_type(options.precision)),
        directions(options.direction == Direction::both ? 2 : 1),
        gate_width(gates_of(options.cell) * shape.hidden),
        first_is_reverse(options.direction == Direction::reverse) {
    require(steps >= 0 && batch >= 0 && input > 0 && hidden > 0,
            "recurrent shape: expected steps and batch >= 0 and widths > 0, found steps ", steps,
            ", batch ", batch, ", input ", input, ", hidden ", hidden);
  }

  RecurrentLayer widened(Index units) const {
    RecurrentLayer wider = *this;
    wider.hidden = units;
    wider.gate_width = gates_of(cell) * units;
    return wider;
  }

  /// The time that a direction reads at a step of its loop, when the loop has `count` steps.
  /// Sequences share one clock, so in reverse a short one idles until the clock reaches its end.
  OCD_HOST_DEVICE int time(Index direction, int step, int count) const {
    return is_reverse(direction) ? count - 1 - step : step;
  }

  OCD_HOST_DEVICE bool is_reverse(Index direction) const {
    return first_is_reverse || direction == 1;
  }
};

inline RecurrentShape shape_of(const RecurrentInputs& inputs) {
  const Index* const shape = inputs.sequences.shape;
  return {shape[0], shape[1], shape[2], inputs.weights.recurrent.shape[2]};
}

struct RecurrentTape {
  View<Real, 3> previous;  ///< [T, B, D * H]: the hidden state before each step; 0 in padding.
  View<Real, 3> saved;     ///< Four numbers a unit and step, in the strategy's own order.
  View<float, 3> carries;  ///< The carry before each step, likewise.

  RecurrentTape() = default;
  RecurrentTape(Arena& arena, const RecurrentLayer& layer) {
    const Index width = layer.directions * layer.hidden;
    const Index padded = round_up(layer.batch, kSequenceGroup);
    previous = arena.take(layer.type, {layer.steps, layer.batch, width});
    saved = arena.take(layer.type, {layer.steps, padded, kSavedPerUnit * width});
    carries = arena.take<float>({layer.steps, padded, width});
  }
};

struct ForwardWorkspace {
  View<Real, 3> projected;  ///< [T, B, D * G * H]: the inputs times their weights, with no bias.
  // The general loop's state.
  View<float, 3> recurrent;  ///< [D, B, G * H]
  View<Real, 3> hidden;      ///< [D, B, H]
  View<float, 3> carry;      ///< [D, B, H]

  ForwardWorkspace(Arena& arena, const RecurrentLayer& layer)
      : projected(arena.take(layer.type,
                             {layer.steps, layer.batch, layer.directions * layer.gate_width})),
        recurrent(arena.take<float>({layer.directions, layer.batch, layer.gate_width})),
        hidden(arena.take(layer.type, {layer.directions, layer.batch, layer.hidden})),
        carry(arena.take<float>({layer.directions, layer.batch, layer.hidden})) {}
};

struct BackwardWorkspace {
  // [T, B, D * G * H]: the gradients of the gates' two sides, 0 in padding.
  // An LSTM's are one array.
  View<Real, 3> d_input_gates;
  View<Real, 3> d_recurrent_gates;
  View<Real, 3> masked_inputs;
  View<float, 2> partials;
  // The general loop's state.
  View<Real, 3> d_step;     ///< [D, B, G * H]
  View<float, 3> d_hidden;  ///< [D, B, H]
  View<float, 3> d_carry;   ///< [D, B, H]

  BackwardWorkspace(Arena& arena, const RecurrentLayer& layer) {
    const Index gates[] = {layer.steps, layer.batch, layer.directions * layer.gate_width};
    d_input_gates = arena.take(layer.type, gates);
    d_recurrent_gates = layer.cell == Cell::gru ? arena.take(layer.type, gates) : d_input_gates;
    masked_inputs = arena.take(layer.type, {layer.steps, layer.batch, layer.input});
    partials = take_column_partials(arena, gates[2]);
    d_step = arena.take(layer.type, {layer.directions, layer.batch, layer.gate_width});
    d_hidden = arena.take<float>({layer.directions, layer.batch, layer.hidden});
    d_carry = arena.take<float>({layer.directions, layer.batch, layer.hidden});
  }
};

template <class Block, class... Arguments>
Block carve(Bytes memory, const char* name, const Arguments&... arguments) {
  Arena arena(memory, name);
  const Block block(arena, arguments...);
  arena.check();
  return block;
}

/// All that a forward time loop reads and writes. The tape may be absent.
struct ForwardLoop {
  RecurrentLayer layer;
  RecurrentInputs inputs;
  RecurrentOutputs outputs;
  RecurrentTape tape;
  ForwardWorkspace work;

  ForwardLoop(const RecurrentLayer& checked, const RecurrentInputs& read,
              const RecurrentOutputs& written, Bytes workspace)
      : layer(checked),
        inputs(read),
        outputs(written),
        tape(outputs.tape.data ? carve<RecurrentTape>(outputs.tape, "outputs.tape", layer)
                               : RecurrentTape{}),
        work(carve<ForwardWorkspace>(workspace, "workspace", layer)) {}
};

/// All that a backward time loop reads and writes.
struct BackwardLoop {
  RecurrentLayer layer;
  RecurrentInputs inputs;
  RecurrentOutputGradients from;
  RecurrentState<float> d_initial;
  RecurrentTape tape;
  BackwardWorkspace work;

  BackwardLoop(const RecurrentLayer& checked, const RecurrentInputs& read,
               const RecurrentOutputGradients& given, const RecurrentState<float>& written,
               Bytes workspace)
      : layer(checked),
        inputs(read),
        from(given),
        d_initial(written),
        tape(carve<RecurrentTape>(from.tape, "from.tape", layer)),
        work(carve<BackwardWorkspace>(workspace, "workspace", layer)) {}
};

inline RecurrentPlan plan_general(const RecurrentLayer& layer) {
  return {.tape_bytes = bytes_for<RecurrentTape>(layer),
          .workspace_bytes =
              max(bytes_for<ForwardWorkspace>(layer), bytes_for<BackwardWorkspace>(layer))};
}

template <class T>
void check_sequences(const char* name, const View<T, 3>& view, const RecurrentLayer& layer,
                     Index width) {
  require_dense(name, view, {layer.steps, layer.batch, width});
  require_type(name, view, layer.type);
}

template <class T>
void check_state(const std::string& name, const RecurrentState<T>& state,
                 const RecurrentLayer& layer) {
  const Index shape[] = {layer.directions, layer.batch, layer.hidden};
  if (state.hidden) {
    require_dense((name + ".hidden").c_str(), state.hidden, shape);
  }
  if (state.cell) {
    require(layer.cell == Cell::lstm, name, ".cell: expected none for a GRU, found one");
    require_dense((name + ".cell").c_str(), state.cell, shape);
  }
}

template <class Matrix, class Bias>
void check_parameters(const std::string& name, const RecurrentParameters<Matrix, Bias>& weights,
                      const RecurrentLayer& layer) {
  const Index rows[] = {layer.directions, layer.gate_width};
  require_dense((name + ".input").c_str(), weights.input, {rows[0], rows[1], layer.input});
  require_dense((name + ".recurrent").c_str(), weights.recurrent, {rows[0], rows[1], layer.hidden});
  require_dense((name + ".input_bias").c_str(), weights.input_bias, rows);
  require_dense((name + ".recurrent_bias").c_str(), weights.recurrent_bias, rows);
}

inline RecurrentLayer checked_layer(const RecurrentOptions& options,
                                    const RecurrentInputs& inputs) {
  require(inputs.weights.recurrent.shape[2] > 0,
          "inputs.weights.recurrent: expected shape [D, G * H, H], found ",
          describe(inputs.weights.recurrent.shape));
  const RecurrentLayer layer(options, shape_of(inputs));
  check_sequences("inputs.sequences", inputs.sequences, layer, layer.input);
  require_shape_if_given("inputs.lengths", inputs.lengths, {layer.batch});
  check_parameters("inputs.weights", inputs.weights, layer);
  require_type("inputs.weights.input", inputs.weights.input, layer.type);
  require_type("inputs.weights.recurrent", inputs.weights.recurrent, layer.type);
  check_state("inputs.initial", inputs.initial, layer);
  return layer;
}

inline RecurrentLayer checked_layer(const RecurrentOptions& options, const RecurrentInputs& inputs,
                                    const RecurrentOutputs& outputs) {
  const RecurrentLayer layer = checked_layer(options, inputs);
  check_sequences("outputs.sequences", outputs.sequences, layer, layer.directions * layer.hidden);
  check_state("outputs.final", outputs.final, layer);
  return layer;
}

inline RecurrentLayer checked_layer(const RecurrentOptions& options, const RecurrentInputs& inputs,
                                    const RecurrentOutputGradients& from,
                                    const RecurrentInputGradients& to) {
  const RecurrentLayer layer = checked_layer(options, inputs);
  check_sequences("from.sequences", from.sequences, layer, layer.directions * layer.hidden);
  check_state("from.final", from.final, layer);
  if (to.sequences) {
    check_sequences("to.sequences", to.sequences, layer, layer.input);
  }
  check_parameters("to.weights", to.weights, layer);
  check_state("to.initial", to.initial, layer);
  return layer;
}

/// `time_loop()` is the strategy.
template <class Backend, class TimeLoop>
void forward_pass(Backend& backend, const ForwardLoop& loop, const TimeLoop& time_loop) {
  if (loop.layer.batch > 0) {
    multiply(backend, {flatten(loop.work.projected), flatten(loop.inputs.sequences),
                       flatten(loop.inputs.weights.input).transposed()});
    time_loop();
  }
}

/// [T, B, D * W] as D matrices of [T * B, W].
template <class T>
View<T, 3> by_direction(const View<T, 3>& view, Index directions) {
  const Index width = view.shape[2] / directions;
  return {view.data, {directions, view.shape[0] * view.shape[1], width}, {width, view.shape[2], 1}};
}

template <class Backend>
void gradients_from_gates(Backend& backend, const BackwardLoop& loop,
                          const RecurrentInputGradients& to) {
  const auto& [layer, inputs, from, d_initial, tape, work] = loop;
  const View<Real, 2> d_gates = flatten(work.d_input_gates);
  if (to.sequences) {
    multiply(backend, {flatten(to.sequences), d_gates, flatten(inputs.weights.input)});
  }

  // The gates' gradient is 0 in padding, but 0 times a NaN there would still reach the sum.
  View<const Real, 3> sequences = inputs.sequences;
  if (inputs.lengths) {
    copy_rows(backend, {sequences, work.masked_inputs, inputs.lengths});
    sequences = work.masked_inputs;
  }
  multiply(backend, {flatten(to.weights.input), d_gates.transposed(), flatten(sequences)});
  multiply(backend, {to.weights.recurrent,
                     by_direction(work.d_recurrent_gates, layer.directions).transposed(1, 2),
                     by_direction(tape.previous, layer.directions)});

  float* const d_bias = to.weights.input_bias.data;
  sum_columns(backend, d_gates, d_bias, work.partials);
  // An LSTM's two biases have one gradient, and the sum of a single row is a copy.
  sum_columns(backend,
              layer.cell == Cell::gru ? flatten(work.d_recurrent_gates)
                                      : View<Real, 2>(d_bias, {1, d_gates.shape[1]}),
              to.weights.recurrent_bias.data, work.partials);
}

/// `time_loop()` is the strategy.
template <class Backend, class TimeLoop>
void backward_pass(Backend& backend, const BackwardLoop& loop, const RecurrentInputGradients& to,
                   const TimeLoop& time_loop) {
  if (loop.layer.batch > 0) {
    time_loop();
  }
  gradients_from_gates(backend, loop, to);
}

}  // namespace ocd::ops
