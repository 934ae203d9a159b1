// The speech model's forward pass in fp64, for one utterance, with no dropout or augmentation.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "tests/reference/oracle.hpp"
#include "tests/reference/recurrent.hpp"

namespace ocd::reference {

using Vector = std::vector<double>;
using Rows = std::vector<Vector>;

/// Flat and row-major, by their names in a model file.
using Tensors = std::map<std::string, Vector>;

/// Every width follows from the sizes of the tensors.
struct Recogniser {
  Vector mean;
  Vector inverse_deviation;
  int stack = 1;
  Cell cell = Cell::lstm;
  int layers = 1;
  Tensors weights;
};

namespace detail {

inline Vector join(Vector first, std::span<const double> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline Vector product(const Vector& matrix, const Vector& x) {
  return affine(matrix, Vector(matrix.size() / x.size()), x);
}

/// Normalised frames, `stack` to a row. Zeros fill the last row.
inline Rows stack_frames(const Recogniser& model, const Vector& frames) {
  const std::size_t bins = model.mean.size();
  const std::size_t width = model.stack * bins;
  Rows rows((frames.size() + width - 1) / width, Vector(width));
  for (std::size_t i = 0; i < frames.size(); ++i) {
    rows[i / width][i % width] =
        (frames[i] - model.mean[i % bins]) * model.inverse_deviation[i % bins];
  }
  return rows;
}

/// `gain_and_bias` holds the gain less 1, then the bias.
inline Vector layer_norm(std::span<const double> x, const Vector& gain_and_bias) {
  constexpr double kEpsilon = 1e-5;
  const auto width = static_cast<double>(x.size());
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / width;
  double variance = 0;
  for (const double value : x) {
    variance += (value - mean) * (value - mean) / width;
  }
  Vector y(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] = (x[i] - mean) / std::sqrt(variance + kEpsilon) * (1 + gain_and_bias[i]) +
           gain_and_bias[x.size() + i];
  }
  return y;
}

inline Rows encoder_layer(const Recogniser& model, int layer, Rows rows) {
  const auto tensor = [&](const char* name) -> const Vector& {
    return model.weights.at("encoder." + std::to_string(layer) + '.' + name);
  };
  if (rows.empty()) {
    return rows;
  }
  const Index hidden = std::ssize(tensor("norm")) / 4;
  const LayerOutputs states = layer_forward(
      {model.cell, Direction::both, {std::ssize(rows), 1, std::ssize(rows[0]), hidden}},
      {std::accumulate(rows.begin(), rows.end(), Vector{}, join), tensor("weight_ih"),
       tensor("weight_hh"), tensor("bias_ih"), tensor("bias_hh")});
  for (Index t = 0; t < std::ssize(rows); ++t) {
    rows[t] = layer_norm(row(states.sequences, t, 2 * hidden), tensor("norm"));
  }
  return rows;
}

/// A weight for each value, given the last step's. Additive attention has a filter of no taps.
inline Vector attend(const Tensors& weights, const Rows& keys, const Vector& hidden,
                     const Vector& previous) {
  constexpr double kScoreGain = 2;
  constexpr double kLocationGain = 8;
  const Vector query = product(weights.at("attention.query"), hidden);
  const Vector& filter = weights.at("attention.filter");
  const Vector& scorer = weights.at("attention.scorer");
  const Index width = std::ssize(query);
  const Index taps = std::ssize(filter) / width;
  const Index frames = std::ssize(keys);

  Vector attention(frames);
  for (Index t = 0; t < frames; ++t) {
    double score = 0;
    for (Index a = 0; a < width; ++a) {
      double location = 0;
      for (Index k = 0; k < taps; ++k) {
        const Index u = t + taps / 2 - k;
        location += u >= 0 && u < frames ? filter[k * width + a] * previous[u] : 0;
      }
      score += scorer[a] * std::tanh(keys[t][a] + query[a] + kLocationGain * location);
    }
    attention[t] = std::exp(kScoreGain * score);
  }
  const double total = std::accumulate(attention.begin(), attention.end(), 0.0);
  for (double& weight : attention) {
    weight /= total;
  }
  return attention;
}

inline Vector weighted_sum(const Vector& shares, const Rows& rows, std::size_t width) {
  Vector sum(width);
  for (std::size_t t = 0; t < rows.size(); ++t) {
    for (std::size_t i = 0; i < width; ++i) {
      sum[i] += shares[t] * rows[t][i];
    }
  }
  return sum;
}

}  // namespace detail

/// A row for each stack of the flat [frames, bins] features.
inline Rows encode(const Recogniser& model, const Vector& frames) {
  Rows rows = detail::stack_frames(model, frames);
  for (int layer = 0; layer < model.layers; ++layer) {
    rows = detail::encoder_layer(model, layer, rows);
  }
  return rows;
}

/// The scores from which each of the actions was chosen. The decoder is first fed token 0.
inline Rows decode(const Recogniser& model, const Rows& values, const Tokens& actions) {
  using detail::join;
  using detail::product;
  const Tensors& weights = model.weights;
  const Vector& bias = weights.at("decoder.bias");
  const Index embedding = std::ssize(weights.at("decoder.weight_ih")) / std::ssize(bias);
  Rows keys;
  for (const Vector& value : values) {
    keys.push_back(product(weights.at("attention.key"), value));
  }

  detail::State state{Vector(bias.size() / 4), Vector(bias.size() / 4)};
  Vector context(weights.at("encoder.0.norm").size() / 2);
  Vector attention = join({1}, Vector(values.size()));
  Rows scores;
  std::int32_t fed = 0;
  for (const std::int32_t action : actions) {
    const auto embedded = detail::row(weights.at("decoder.embedding"), fed, embedding);
    state = detail::cell_forward(
        Cell::lstm,
        {detail::affine(weights.at("decoder.weight_ih"), bias, embedded),
         product(weights.at("decoder.weight_hh"), join(context, state.hidden))},
        state);
    attention = detail::attend(weights, keys, state.hidden, attention);
    context = detail::weighted_sum(attention, values, context.size());
    scores.push_back(product(weights.at("decoder.output"), join(context, state.hidden)));
    fed = action;
  }
  return scores;
}

}  // namespace ocd::reference
