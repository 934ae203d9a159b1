// LSTM and GRU in fp64, one sequence and one step at a time, from the equations in PyTorch's
// manual. Arrays are flat, with the layouts of <ocd/recurrent.hpp>.
#pragma once

#include <ocd/recurrent.hpp>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace ocd::reference {

struct Layer {
  Cell cell = Cell::lstm;
  Direction direction = Direction::forward;
  RecurrentShape shape;
  std::vector<std::int32_t> lengths;  ///< Empty means `shape.steps` for all.

  Index directions() const { return direction == Direction::both ? 2 : 1; }
  Index gate_rows() const { return (cell == Cell::lstm ? 4 : 3) * shape.hidden; }
  Index state_size() const { return directions() * shape.batch * shape.hidden; }
  Index length(Index sequence) const {
    return lengths.empty() ? shape.steps : std::clamp<Index>(lengths[sequence], 0, shape.steps);
  }
};

/// What a layer reads, or the gradient with respect to it. An empty state is read as zeros.
struct LayerInputs {
  std::vector<double> sequences;
  std::vector<double> input_weights;
  std::vector<double> recurrent_weights;
  std::vector<double> input_bias;
  std::vector<double> recurrent_bias;
  std::vector<double> initial_hidden;
  std::vector<double> initial_cell;
};

/// What a layer writes, or the gradient with respect to it. A GRU's cell state is empty.
struct LayerOutputs {
  std::vector<double> sequences;
  std::vector<double> final_hidden;
  std::vector<double> final_cell;
};

namespace detail {

using Vector = std::vector<double>;

/// Row `index` of a flat array whose rows have `width` elements.
template <class Array>
auto row(Array& array, Index index, Index width) {
  return std::span(array).subspan(index * width, width);
}

inline Vector row_or_zeros(const Vector& array, Index index, Index width) {
  Vector copy(width);
  if (!array.empty()) {
    std::ranges::copy(row(array, index, width), copy.begin());
  }
  return copy;
}

inline double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

/// y = weights * x + bias.
inline Vector affine(std::span<const double> weights, std::span<const double> bias,
                     std::span<const double> x) {
  Vector y(bias.size());
  for (std::size_t i = 0; i < y.size(); ++i) {
    double sum = bias[i];
    for (std::size_t j = 0; j < x.size(); ++j) {
      sum += weights[i * x.size() + j] * x[j];
    }
    y[i] = sum;
  }
  return y;
}

/// Adds the gradients of `affine` to `d_weights`, `d_bias` and `d_x`.
inline void affine_backward(std::span<const double> weights, std::span<const double> x,
                            const Vector& d_y, std::span<double> d_weights,
                            std::span<double> d_bias, std::span<double> d_x) {
  for (std::size_t i = 0; i < d_y.size(); ++i) {
    d_bias[i] += d_y[i];
    for (std::size_t j = 0; j < x.size(); ++j) {
      d_weights[i * x.size() + j] += d_y[i] * x[j];
      d_x[j] += d_y[i] * weights[i * x.size() + j];
    }
  }
}

struct State {
  Vector hidden;
  Vector cell;
};

/// The two halves of the gates before their nonlinearities: W_ih x + b_ih and W_hh h + b_hh.
struct Gates {
  Vector input;
  Vector recurrent;
};

struct LstmUnit {
  double i, f, g, o, c;

  LstmUnit(const Gates& gates, const State& before, std::size_t unit) {
    const auto gate = [&](std::size_t index) {
      const std::size_t at = index * before.hidden.size() + unit;
      return gates.input[at] + gates.recurrent[at];
    };
    i = sigmoid(gate(0));
    f = sigmoid(gate(1));
    g = std::tanh(gate(2));
    o = sigmoid(gate(3));
    c = f * before.cell[unit] + i * g;
  }
};

struct GruUnit {
  double r, z, n;

  GruUnit(const Gates& gates, const State& before, std::size_t unit) {
    const std::size_t width = before.hidden.size();
    r = sigmoid(gates.input[unit] + gates.recurrent[unit]);
    z = sigmoid(gates.input[width + unit] + gates.recurrent[width + unit]);
    n = std::tanh(gates.input[2 * width + unit] + r * gates.recurrent[2 * width + unit]);
  }
};

inline State cell_forward(Cell cell, const Gates& gates, const State& before) {
  State after = before;
  for (std::size_t unit = 0; unit < before.hidden.size(); ++unit) {
    if (cell == Cell::lstm) {
      const auto [i, f, g, o, c] = LstmUnit(gates, before, unit);
      after.cell[unit] = c;
      after.hidden[unit] = o * std::tanh(c);
    } else {
      const auto [r, z, n] = GruUnit(gates, before, unit);
      after.hidden[unit] = (1 - z) * n + z * before.hidden[unit];
    }
  }
  return after;
}

/// Returns the gates' gradient, and takes `d_state` back by the paths that avoid the gates.
inline Gates lstm_backward(const Gates& gates, const State& before, State& d_state) {
  const std::size_t width = before.hidden.size();
  Vector d_gates(4 * width);
  for (std::size_t unit = 0; unit < width; ++unit) {
    const auto [i, f, g, o, c] = LstmUnit(gates, before, unit);
    const double d_h = d_state.hidden[unit];
    const double d_c = d_state.cell[unit] + d_h * o * (1 - std::tanh(c) * std::tanh(c));
    d_gates[unit] = d_c * g * i * (1 - i);
    d_gates[width + unit] = d_c * before.cell[unit] * f * (1 - f);
    d_gates[2 * width + unit] = d_c * i * (1 - g * g);
    d_gates[3 * width + unit] = d_h * std::tanh(c) * o * (1 - o);
    d_state.hidden[unit] = 0;
    d_state.cell[unit] = d_c * f;
  }
  return {d_gates, d_gates};
}

/// As `lstm_backward`.
inline Gates gru_backward(const Gates& gates, const State& before, State& d_state) {
  const std::size_t width = before.hidden.size();
  Gates d_gates{Vector(3 * width), Vector(3 * width)};
  for (std::size_t unit = 0; unit < width; ++unit) {
    const auto [r, z, n] = GruUnit(gates, before, unit);
    const double d_h = d_state.hidden[unit];
    const double d_n = d_h * (1 - z) * (1 - n * n);
    const double d_r = d_n * gates.recurrent[2 * width + unit] * r * (1 - r);
    const double d_z = d_h * (before.hidden[unit] - n) * z * (1 - z);
    d_gates.input[unit] = d_gates.recurrent[unit] = d_r;
    d_gates.input[width + unit] = d_gates.recurrent[width + unit] = d_z;
    d_gates.input[2 * width + unit] = d_n;
    d_gates.recurrent[2 * width + unit] = d_n * r;
    d_state.hidden[unit] = d_h * z;
  }
  return d_gates;
}

/// One sequence, read in one direction.
class Pass {
 public:
  Pass(const Layer& layer, const LayerInputs& inputs, Index direction, Index sequence)
      : layer_(layer), inputs_(inputs), direction_(direction), sequence_(sequence) {
    states_.push_back(read_state(inputs.initial_hidden, inputs.initial_cell));
    for (Index step = 0; step < layer.length(sequence); ++step) {
      gates_.push_back({affine(own(inputs.input_weights), own(inputs.input_bias),
                               row(inputs.sequences, frame(step), layer.shape.input)),
                        affine(own(inputs.recurrent_weights), own(inputs.recurrent_bias),
                               states_.back().hidden)});
      states_.push_back(cell_forward(layer.cell, gates_.back(), states_.back()));
    }
  }

  void write_outputs(LayerOutputs& outputs) const {
    for (Index step = 0; step < std::ssize(gates_); ++step) {
      std::ranges::copy(states_[step + 1].hidden, output_row(outputs.sequences, step).begin());
    }
    write_state(states_.back(), outputs.final_hidden, outputs.final_cell);
  }

  void add_gradients(const LayerOutputs& from, LayerInputs& to) const {
    State d_state = read_state(from.final_hidden, from.final_cell);
    for (Index step = std::ssize(gates_) - 1; step >= 0; --step) {
      for (Index unit = 0; unit < layer_.shape.hidden; ++unit) {
        d_state.hidden[unit] += output_row(from.sequences, step)[unit];
      }
      const auto cell_backward = layer_.cell == Cell::lstm ? lstm_backward : gru_backward;
      const Gates d_gates = cell_backward(gates_[step], states_[step], d_state);
      affine_backward(own(inputs_.input_weights),
                      row(inputs_.sequences, frame(step), layer_.shape.input), d_gates.input,
                      own(to.input_weights), own(to.input_bias),
                      row(to.sequences, frame(step), layer_.shape.input));
      affine_backward(own(inputs_.recurrent_weights), states_[step].hidden, d_gates.recurrent,
                      own(to.recurrent_weights), own(to.recurrent_bias), d_state.hidden);
    }
    write_state(d_state, to.initial_hidden, to.initial_cell);
  }

 private:
  template <class Array>
  using Span = decltype(std::span(std::declval<Array&>()));

  /// Where the pass's `step` lies among the T * B frames.
  Index frame(Index step) const {
    const bool reversed = layer_.direction == Direction::reverse || direction_ == 1;
    const Index time = reversed ? layer_.length(sequence_) - 1 - step : step;
    return time * layer_.shape.batch + sequence_;
  }

  /// This direction's part of a parameter.
  template <class Array>
  Span<Array> own(Array& parameter) const {
    return row(parameter, direction_, std::ssize(parameter) / layer_.directions());
  }

  template <class Array>
  Span<Array> output_row(Array& sequences, Index step) const {
    return row(sequences, frame(step) * layer_.directions() + direction_, layer_.shape.hidden);
  }

  Index state_row() const { return direction_ * layer_.shape.batch + sequence_; }

  State read_state(const Vector& hidden, const Vector& cell) const {
    return {row_or_zeros(hidden, state_row(), layer_.shape.hidden),
            row_or_zeros(cell, state_row(), layer_.shape.hidden)};
  }

  void write_state(const State& state, Vector& hidden, Vector& cell) const {
    std::ranges::copy(state.hidden, row(hidden, state_row(), layer_.shape.hidden).begin());
    if (layer_.cell == Cell::lstm) {
      std::ranges::copy(state.cell, row(cell, state_row(), layer_.shape.hidden).begin());
    }
  }

  const Layer& layer_;
  const LayerInputs& inputs_;
  Index direction_;
  Index sequence_;
  std::vector<State> states_;  ///< Before each step, and after the last.
  std::vector<Gates> gates_;
};

}  // namespace detail

inline LayerOutputs layer_forward(const Layer& layer, const LayerInputs& inputs) {
  LayerOutputs outputs;
  outputs.sequences.resize(layer.shape.steps * layer.state_size());
  outputs.final_hidden.resize(layer.state_size());
  outputs.final_cell.resize(layer.cell == Cell::lstm ? layer.state_size() : 0);
  for (Index direction = 0; direction < layer.directions(); ++direction) {
    for (Index sequence = 0; sequence < layer.shape.batch; ++sequence) {
      detail::Pass(layer, inputs, direction, sequence).write_outputs(outputs);
    }
  }
  return outputs;
}

/// The gradient with respect to `inputs`, given that with respect to the outputs.
inline LayerInputs layer_backward(const Layer& layer, const LayerInputs& inputs,
                                  const LayerOutputs& from) {
  LayerInputs to;
  to.sequences.resize(inputs.sequences.size());
  to.input_weights.resize(inputs.input_weights.size());
  to.recurrent_weights.resize(inputs.recurrent_weights.size());
  to.input_bias.resize(inputs.input_bias.size());
  to.recurrent_bias.resize(inputs.recurrent_bias.size());
  to.initial_hidden.resize(layer.state_size());
  to.initial_cell.resize(layer.cell == Cell::lstm ? layer.state_size() : 0);
  for (Index direction = 0; direction < layer.directions(); ++direction) {
    for (Index sequence = 0; sequence < layer.shape.batch; ++sequence) {
      detail::Pass(layer, inputs, direction, sequence).add_gradients(from, to);
    }
  }
  return to;
}

}  // namespace ocd::reference
