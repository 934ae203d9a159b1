// The general time loop of a recurrent layer: a GEMM and a fused cell for each step.
#pragma once

#include "ops/cell_rows.hpp"
#include "ops/primitives.hpp"
#include "ops/recurrent_layer.hpp"

namespace ocd::ops {

/// One step of the loop, for a rectangle of directions and sequences with a row for each pair.
struct LoopStep {
  Range directions;
  Range sequences;
  int step = 0;

  struct Position {
    Index direction;
    Index sequence;
    int time;
    bool active;
  };

  OCD_HOST_DEVICE Position locate(const RecurrentLayer& layer, const RecurrentInputs& inputs,
                                  Index row) const {
    const Index direction = directions.first + row / sequences.count;
    const Index sequence = sequences.first + row % sequences.count;
    const int time = layer.time(direction, step, static_cast<int>(layer.steps));
    return {direction, sequence, time, time < length_of(inputs.lengths, sequence, layer.steps)};
  }

  Index rows() const { return directions.count * sequences.count; }

  /// The rectangle's part of a [D, B, W] array.
  template <class T>
  View<T, 3> part(const View<T, 3>& state) const {
    return slice(slice(state, 0, directions), 1, sequences);
  }
};

template <class Policy>
struct ForwardCells {
  static constexpr int kTeam = 256;

  ForwardLoop loop;
  LoopStep at;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const LoopStep::Position position = at.locate(loop.layer, loop.inputs, row);
    const auto [direction, sequence, time, active] = position;
    const int width = static_cast<int>(loop.layer.hidden);
    const Index offset = direction * width;
    const auto out = loop.outputs.sequences[time][sequence].data + offset;
    const auto hidden = loop.work.hidden[direction][sequence].data;
    float* const carry = loop.work.carry[direction][sequence].data;
    const bool taping = static_cast<bool>(loop.tape.previous);
    if (taping) {
      record_state(team, position);
    }
    if (!active) {
      team.for_each(width, [&](int unit) { out[unit] = 0.0F; });
      return;
    }

    const auto projected = loop.work.projected[time][sequence].data + Policy::kGates * offset;
    const float* const recurrent = loop.work.recurrent[direction][sequence].data;
    const float* const input_bias = loop.inputs.weights.input_bias[direction].data;
    const float* const recurrent_bias = loop.inputs.weights.recurrent_bias[direction].data;
    const auto run = [&](const auto& save) {
      cell_forward<Policy>(
          team, width, [&](int k) { return projected[k] + input_bias[k]; },
          [&](int k) { return recurrent[k] + recurrent_bias[k]; }, carry,
          [&](int unit, const CellStep& next) {
            out[unit] = next.hidden;
            hidden[unit] = next.hidden;
            carry[unit] = next.carry;
            save(unit, next);
          });
    };
    if (taping) {
      const auto saved = loop.tape.saved[time][sequence].data + kSavedPerUnit * offset;
      run([&](int unit, const CellStep& next) { store_unit(saved, width, unit, next.saved); });
    } else {
      run([](int, const CellStep&) {});
    }
  }

  template <class Team>
  OCD_HOST_DEVICE void record_state(Team team, const LoopStep::Position& position) const {
    const auto [direction, sequence, time, active] = position;
    const Index width = loop.layer.hidden;
    const auto previous = loop.tape.previous[time][sequence].data + direction * width;
    if (!active) {
      team.for_each(width, [&](int unit) { previous[unit] = 0.0F; });
      return;
    }
    float* const carries = loop.tape.carries[time][sequence].data + direction * width;
    const auto hidden = loop.work.hidden[direction][sequence].data;
    const float* const carry = loop.work.carry[direction][sequence].data;
    team.for_each(width, [&](int unit) {
      previous[unit] = static_cast<float>(hidden[unit]);
      carries[unit] = carry[unit];
    });
  }
};

/// Uses up the sequence's `d_hidden`, which the step's GEMM then adds to. An idle one keeps it.
template <class Policy>
struct BackwardCells {
  static constexpr int kTeam = 256;

  BackwardLoop loop;
  LoopStep at;

  template <class Team>
  OCD_HOST_DEVICE void operator()(Team team, Index row) const {
    const auto [direction, sequence, time, active] = at.locate(loop.layer, loop.inputs, row);
    const int width = static_cast<int>(loop.layer.hidden);
    const Index offset = direction * width;
    const Index gate_offset = Policy::kGates * offset;
    const auto d_input = loop.work.d_input_gates[time][sequence].data + gate_offset;
    const auto d_recurrent = loop.work.d_recurrent_gates[time][sequence].data + gate_offset;
    const auto d_step = loop.work.d_step[direction][sequence].data;
    const auto store = [&](int unit, const CellGradient<Policy::kGates>& gradient) {
      store_unit(d_input, width, unit, gradient.input);
      store_unit(d_step, width, unit, gradient.recurrent);
      if constexpr (Policy::kGateGradientsDiffer) {
        store_unit(d_recurrent, width, unit, gradient.recurrent);
      }
    };
    if (!active) {
      team.for_each(width, [&](int unit) { store(unit, {}); });
      return;
    }

    const auto d_out = loop.from.sequences[time][sequence].data + offset;
    const auto saved = loop.tape.saved[time][sequence].data + kSavedPerUnit * offset;
    const float* const carries = loop.tape.carries[time][sequence].data + offset;
    float* const d_hidden = loop.work.d_hidden[direction][sequence].data;
    float* const d_carry = loop.work.d_carry[direction][sequence].data;
    team.for_each(width, [&](int unit) {
      const auto gradient = load_slopes<Policy>(saved, width, unit, carries[unit])
                                .backward(d_hidden[unit] + d_out[unit], d_carry[unit]);
      store(unit, gradient);
      // A GRU's carry is its hidden state, so the two gradients are one.
      d_hidden[unit] = Policy::kCarryIsHidden ? gradient.carry : 0.0F;
      d_carry[unit] = Policy::kCarryIsHidden ? 0.0F : gradient.carry;
    });
  }
};

template <class Backend>
void general_forward_loop(Backend& backend, const ForwardLoop& loop) {
  const ForwardWorkspace& work = loop.work;
  const RecurrentState<const float>& initial = loop.inputs.initial;
  const bool carry_is_hidden = loop.layer.cell == Cell::gru;
  copy_rows(backend, {initial.hidden, work.hidden});
  copy_rows(backend, {carry_is_hidden ? initial.hidden : initial.cell, work.carry});

  backend.split(loop.layer.directions, loop.layer.batch, [&](Range directions, Range sequences) {
    const auto weights = slice(loop.inputs.weights.recurrent, 0, directions).transposed(1, 2);
    for (LoopStep at{directions, sequences}; at.step < loop.layer.steps; ++at.step) {
      backend.gemm({at.part(work.recurrent), at.part(work.hidden), weights});
      with_cell(loop.layer.cell, [&](auto policy) {
        backend.for_each_row(at.rows(), ForwardCells<decltype(policy)>{loop, at});
      });
    }
  });

  const View<Real, 3> carry = work.carry;
  copy_rows(backend, {carry_is_hidden ? carry : work.hidden, loop.outputs.final.hidden});
  copy_rows(backend, {carry, loop.outputs.final.cell});
}

template <class Backend>
void general_backward_loop(Backend& backend, const BackwardLoop& loop) {
  const BackwardWorkspace& work = loop.work;
  copy_rows(backend, {loop.from.final.hidden, work.d_hidden});
  copy_rows(backend, {loop.from.final.cell, work.d_carry});

  backend.split(loop.layer.directions, loop.layer.batch, [&](Range directions, Range sequences) {
    const auto weights = slice(loop.inputs.weights.recurrent, 0, directions);
    const int last = static_cast<int>(loop.layer.steps) - 1;
    for (LoopStep at{directions, sequences, last}; at.step >= 0; --at.step) {
      with_cell(loop.layer.cell, [&](auto policy) {
        backend.for_each_row(at.rows(), BackwardCells<decltype(policy)>{loop, at});
      });
      backend.gemm({at.part(work.d_hidden), at.part(work.d_step), weights, true});
    }
  });

  copy_rows(backend, {work.d_hidden, loop.d_initial.hidden});
  copy_rows(backend, {work.d_carry, loop.d_initial.cell});
}

template <class Backend>
void general_forward(Backend& backend, const ForwardLoop& loop) {
  forward_pass(backend, loop, [&] { general_forward_loop(backend, loop); });
}

template <class Backend>
void general_backward(Backend& backend, const BackwardLoop& loop,
                      const RecurrentInputGradients& to) {
  backward_pass(backend, loop, to, [&] { general_backward_loop(backend, loop); });
}

}  // namespace ocd::ops
