// Deltas, convolutions, batch norm and the convolutional LSTM in fp64. An utterance has a row for
// each frame, which holds its bands one after another, each with its channels.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tests/reference/recurrent.hpp"

namespace ocd::reference {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;

/// Flat and row-major, by their names in a model file.
using Tensors = std::map<std::string, Vector>;

namespace detail {

inline Vector join(Vector first, std::span<const double> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Vector product(const Vector& matrix, const Vector& x) {
  return affine(matrix, Vector(matrix.size() / x.size()), x);
}

/// The regression over five frames, taken `order` times. The first and last frames repeat for ever.
inline double delta(const Rows& rows, Index time, Index bin, int order) {
  if (order == 0) {
    return rows[std::clamp<Index>(time, 0, std::ssize(rows) - 1)][bin];
  }
  const auto at = [&](Index lag) { return delta(rows, time + lag, bin, order - 1); };
  return (at(1) - at(-1) + 2 * (at(2) - at(-2))) / 10;
}

/// The channels of the three bands around `band` in one frame. Outside the map they are 0.
inline Vector around(const Rows& map, Index time, Index band, Index channels) {
  Vector values;
  for (Index i = (band - 1) * channels; i < (band + 2) * channels; ++i) {
    const bool inside = time >= 0 && time < std::ssize(map) && i >= 0 && i < std::ssize(map[time]);
    values.push_back(inside ? map[time][i] : 0);
  }
  return values;
}

}  // namespace detail

/// Each bin becomes a band, whose channels are its value and then its deltas.
inline Rows with_deltas(const Rows& rows, int orders) {
  Rows result(rows.size());
  for (Index time = 0; time < std::ssize(rows); ++time) {
    for (Index bin = 0; bin < std::ssize(rows[time]); ++bin) {
      for (int order = 0; order <= orders; ++order) {
        result[time].push_back(detail::delta(rows, time, bin, order));
      }
    }
  }
  return result;
}

/// `filter` is [outputs, 3 frames, 3 bands, channels].
inline Rows convolve(const Rows& map, const Vector& filter, Index channels, Index stride) {
  Rows result;
  for (Index time = 0; time < std::ssize(map); time += stride) {
    Vector& row = result.emplace_back();
    for (Index band = 0; band < std::ssize(map[time]) / channels; band += stride) {
      Vector window;
      for (const Index frame : {time - 1, time, time + 1}) {
        window = detail::join(window, detail::around(map, frame, band, channels));
      }
      row = detail::join(row, detail::product(filter, window));
    }
  }
  return result;
}

/// Each channel's mean, and then each one's variance less 1, over all frames and bands.
inline Vector channel_moments(std::span<const Rows> group, std::size_t channels) {
  Rows values(channels);
  for (const Rows& map : group) {
    for (const Vector& row : map) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        values[i % channels].push_back(row[i]);
      }
    }
  }
  Vector moments = detail::join(Vector(channels), Vector(channels, -1));
  for (std::size_t c = 0; c < channels; ++c) {
    const auto count = static_cast<double>(values[c].size());
    for (const double value : values[c]) {
      moments[c] += value / count;
    }
    for (const double value : values[c]) {
      moments[channels + c] += (value - moments[c]) * (value - moments[c]) / count;
    }
  }
  return moments;
}

/// Batch norm by those moments, then ReLU. `gain_and_bias` holds the gain less 1, then the bias.
inline void normalise(std::span<Rows> group, const Vector& moments, const Vector& gain_and_bias) {
  constexpr double kEpsilon = 1e-5;
  const std::size_t channels = moments.size() / 2;
  for (Rows& map : group) {
    for (Vector& row : map) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        const std::size_t c = i % channels;
        const double normal =
            (row[i] - moments[c]) / std::sqrt(moments[channels + c] + 1 + kEpsilon);
        row[i] = std::max(normal * (1 + gain_and_bias[c]) + gain_and_bias[channels + c], 0.0);
      }
    }
  }
}

/// One direction's hidden states. The input weights are [2, gates, 3 bands, channels], and the
/// recurrent ones [2, 3 bands, hidden, gates].
inline Rows conv_lstm_states(const Rows& map, const Tensors& weights, Index channels,
                             Index direction) {
  using detail::row;
  const Index gates = std::ssize(weights.at("conv_lstm.bias")) / 2;
  const Index hidden = gates / 4;
  const auto bias = row(weights.at("conv_lstm.bias"), direction, gates);
  const auto input = row(weights.at("conv_lstm.weight_ih"), direction, gates * 3 * channels);
  const auto recurrent = row(weights.at("conv_lstm.weight_hh"), direction, 3 * hidden * gates);
  const Index way = direction == 0 ? 1 : -1;
  const Index bands = map.empty() ? 0 : std::ssize(map[0]) / channels;
  Rows states(map.size());
  Rows cells(bands, Vector(hidden));
  for (Index step = 0; step < std::ssize(map); ++step) {
    const Index time = way > 0 ? step : std::ssize(map) - 1 - step;
    for (Index band = 0; band < bands; ++band) {
      const Vector last = detail::around(states, time - way, band, hidden);
      Vector sums(gates);
      for (Index i = 0; i < std::ssize(recurrent); ++i) {
        sums[i % gates] += recurrent[i] * last[i / gates];
      }
      const detail::State next = detail::cell_forward(
          Cell::lstm,
          {detail::affine(input, bias, detail::around(map, time, band, channels)), sums},
          {Vector(hidden), cells[band]});
      cells[band] = next.cell;
      states[time] = detail::join(states[time], next.hidden);
    }
  }
  return states;
}

/// Each band has the forward direction's channels, then the backward one's.
inline Rows conv_lstm(const Rows& map, const Tensors& weights, Index channels) {
  const Index hidden = std::ssize(weights.at("conv_lstm.bias")) / 8;
  const Rows both[] = {conv_lstm_states(map, weights, channels, 0),
                       conv_lstm_states(map, weights, channels, 1)};
  Rows result(map.size());
  for (std::size_t time = 0; time < map.size(); ++time) {
    for (Index band = 0; band < std::ssize(map[time]) / channels; ++band) {
      for (const Rows& states : both) {
        result[time] = detail::join(result[time], detail::row(states[time], band, hidden));
      }
    }
  }
  return result;
}

}  // namespace ocd::reference
