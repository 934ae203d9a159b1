// Fits any layer to the persistent kernels, which move 8 units at a time through aligned addresses.
#pragma once

#include <cstdint>
#include <type_traits>

#include "ops/recurrent_layer.hpp"

namespace ocd::ops {

constexpr int kUnitGroup = 8;

/// Copies several arrays, each into one whose last two axes may be longer or shorter. What the
/// source lacks is zero.
struct ResizeRows {
  static constexpr int kTeam = kWarp;
  static constexpr int kMaxArrays = 9;

  View<const Real, 3> from[kMaxArrays];
  View<Real, 3> to[kMaxArrays];
  Index ends[kMaxArrays] = {};  ///< The rows of each `to` and of all before it.
  int arrays = 0;

  Index rows() const { return arrays > 0 ? ends[arrays - 1] : 0; }

  void add(const View<const Real, 3>& source, const View<Real, 3>& target) {
    from[arrays] = source;
    to[arrays] = target;
    ends[arrays] = rows() + target.shape[0] * target.shape[1];
    ++arrays;
  }

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    int array = 0;
    while (row >= ends[array]) {
      ++array;
    }
    row -= array > 0 ? ends[array - 1] : 0;
    const View<const Real, 3>& source = from[array];
    const View<Real, 3>& target = to[array];
    const Index outer = row / target.shape[1];
    const Index inner = row % target.shape[1];
    const Index known = inner < source.shape[1] ? source.shape[2] : 0;
    const auto in = source[outer][inner].data;
    const auto out = target[outer][inner].data;
    team.for_each(target.shape[2],
                  [&](int i) { out[i] = i < known ? static_cast<float>(in[i]) : 0.0F; });
  }
};

/// Replaces a call's checked arguments by stand-ins in the workspace: every array that has an axis
/// of units if H is not a multiple of 8, and otherwise only a misaligned one. An added unit has
/// zero weights, biases and state, so it stays at zero, and so do its gradients.
class Padding {
 public:
  /// A plan cannot know the alignment, so the two arrays for which it matters always have room.
  Padding(Arena& arena, const RecurrentLayer& layer)
      : hidden_(layer.hidden), layer_(layer.widened(round_up(layer.hidden, kUnitGroup))) {
    const Index directions = layer_.directions;
    const Index rows = layer_.gate_width;
    sequences_ = arena.take(layer_.type, {layer_.steps, layer_.batch, directions * layer_.hidden});
    weights_.recurrent = arena.take(layer_.type, {directions, rows, layer_.hidden});
    if (!widens()) {
      return;
    }
    weights_.input = arena.take(layer_.type, {directions, rows, layer_.input});
    d_weights_.input = arena.take<float>(weights_.input.shape);
    d_weights_.recurrent = arena.take<float>(weights_.recurrent.shape);
    for (View<float, 2>* bias : {&weights_.input_bias, &weights_.recurrent_bias,
                                 &d_weights_.input_bias, &d_weights_.recurrent_bias}) {
      *bias = arena.take<float>({directions, rows});
    }
    for (RecurrentState<float>* state : {&initial_, &final_, &d_initial_}) {
      state->hidden = arena.take<float>({directions, layer_.batch, layer_.hidden});
      state->cell = arena.take<float>(state->hidden.shape);
    }
  }

  /// The layer that the stand-ins belong to.
  const RecurrentLayer& layer() const { return layer_; }

  RecurrentInputs pad(RecurrentInputs inputs) {
    replace(inputs.weights, weights_);
    replace(inputs.initial, initial_);
    return inputs;
  }

  RecurrentOutputs pad(RecurrentOutputs outputs) {
    replace(outputs.sequences, sequences_, Units::last);
    replace(outputs.final, final_);
    return outputs;
  }

  RecurrentOutputGradients pad(RecurrentOutputGradients from) {
    replace(from.sequences, sequences_, Units::last);
    replace(from.final, final_);
    return from;
  }

  RecurrentInputGradients pad(RecurrentInputGradients to) {
    replace(to.weights, d_weights_);
    replace(to.initial, d_initial_);
    return to;
  }

  /// Fills the stand-ins that `work()` reads, and copies back those that it writes.
  template <class Backend, class Work>
  void around(Backend& backend, const Work& work) const {
    backend.for_each_row(before_.rows(), before_);
    work();
    backend.for_each_row(after_.rows(), after_);
  }

 private:
  static constexpr std::uintptr_t kAlignment = 8;

  /// The axis along which an array has its runs of H units.
  enum class Units : std::uint8_t { last, second_last };

  bool widens() const { return layer_.hidden != hidden_; }

  /// The array with an axis that is a single run of `hidden` units.
  template <class T, int Rank>
  static View<T, 3> as_runs(const View<T, Rank>& dense, Index hidden, Units units) {
    const Index columns = units == Units::last ? 1 : dense.shape[Rank - 1];
    const Index runs = dense.size() / (hidden * columns);
    return units == Units::last ? View<T, 3>(dense.data, {1, runs, hidden})
                                : View<T, 3>(dense.data, {runs, hidden, columns});
  }

  /// An array that has no stand-in is of use however it is aligned.
  template <class T, class U, int Rank>
  void replace(View<T, Rank>& view, const View<U, Rank>& stand_in, Units units) {
    const View<const Real, Rank> given = view;
    const bool aligned = reinterpret_cast<std::uintptr_t>(given.data.address()) % kAlignment == 0;
    if (!view || !stand_in || (aligned && !widens())) {
      return;
    }
    const View<T, 3> narrow = as_runs(view, hidden_, units);
    const View<U, 3> wide = as_runs(stand_in, layer_.hidden, units);
    if constexpr (std::is_const_v<T>) {
      before_.add(narrow, wide);
    } else {
      after_.add(wide, narrow);
    }
    view = stand_in;
  }

  template <class T>
  void replace(RecurrentState<T>& state, const RecurrentState<float>& stand_in) {
    replace(state.hidden, stand_in.hidden, Units::last);
    replace(state.cell, stand_in.cell, Units::last);
  }

  template <class Parameters, class Matrix>
  void replace(Parameters& weights, const RecurrentParameters<Matrix, float>& stand_in) {
    replace(weights.input, stand_in.input, Units::second_last);
    replace(weights.recurrent, stand_in.recurrent, Units::second_last);
    replace(weights.input_bias, stand_in.input_bias, Units::last);
    replace(weights.recurrent_bias, stand_in.recurrent_bias, Units::last);
  }

  Index hidden_;  ///< The caller's.
  RecurrentLayer layer_;
  View<Real, 3> sequences_;  ///< The outputs, or their gradient.
  RecurrentParameters<Real, float> weights_;
  RecurrentParameters<float, float> d_weights_;
  RecurrentState<float> initial_;
  RecurrentState<float> final_;  ///< Or its gradient.
  RecurrentState<float> d_initial_;
  ResizeRows before_;
  ResizeRows after_;
};

}  // namespace ocd::ops
