// A cell applied to all the units of one sequence at one step, for a team.
#pragma once

#include <ocd/view.hpp>

#include "ops/cells.hpp"

namespace ocd::ops {

/// Arrays with a value for each gate, or each saved number, hold `width` units for each in turn.
/// `input(k)` and `recurrent(k)` give entry k of the gates' two sides, and `keep(unit, step)`
/// stores.
template <class Policy, class Team, class Input, class Recurrent, class Keep>
OCD_HOST_DEVICE void cell_forward(Team team, int width, const Input& input,
                                  const Recurrent& recurrent, const float* carry,
                                  const Keep& keep) {
  team.for_each(width, [&](int unit) {
    float inputs[Policy::kGates];
    float recurrents[Policy::kGates];
    for (int gate = 0; gate < Policy::kGates; ++gate) {
      inputs[gate] = input(gate * width + unit);
      recurrents[gate] = recurrent(gate * width + unit);
    }
    keep(unit, Policy::template forward<PreciseMath>(inputs, recurrents, carry[unit]));
  });
}

/// Spreads one unit's values over an array that holds `width` units for each value in turn.
template <int Count>
OCD_HOST_DEVICE void store_unit(RealPointer<Real> to, int width, int unit,
                                const float (&values)[Count]) {
  for (int k = 0; k < Count; ++k) {
    to[k * width + unit] = values[k];
  }
}

template <class Policy>
OCD_HOST_DEVICE typename Policy::Slopes load_slopes(RealPointer<const Real> saved, int width,
                                                    int unit, float carry) {
  float values[kSavedPerUnit];
  for (int k = 0; k < kSavedPerUnit; ++k) {
    values[k] = saved[k * width + unit];
  }
  return Policy::template slopes<PreciseMath>(values, carry);
}

}  // namespace ocd::ops
