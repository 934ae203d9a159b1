// The speech model's forward pass in fp64, with no dropout or augmentation.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "tests/reference/front_end.hpp"
#include "tests/reference/oracle.hpp"

namespace ocd::reference {

/// Every width, and which layers there are, follows from the tensors.
struct Recogniser {
  Vector mean;
  Vector inverse_deviation;
  int stack = 1;
  Cell cell = Cell::lstm;
  int layers = 1;
  int deltas = 0;
  int norm_group = 1;
  Tensors weights;
};

struct Recording {
  Vector frames;      ///< [frames, bins]
  Vector statistics;  ///< Its means, then its inverse deviations. Empty for the model's.
};

struct Encoded {
  std::vector<Rows> values;  ///< For each recording, a row for each of the encoder's steps.
  Tensors moments;           ///< The whole batch's, by the names of the running ones.
};

namespace detail {

/// Normalised frames with their deltas, `stack` to a row. Zeros fill the last row.
inline Rows stack_frames(const Recogniser& model, const Recording& recording) {
  const std::size_t bins = model.mean.size();
  const Vector statistics = recording.statistics.empty() ? join(model.mean, model.inverse_deviation)
                                                         : recording.statistics;
  Rows frames(recording.frames.size() / bins);
  for (std::size_t i = 0; const double value : recording.frames) {
    frames[i / bins].push_back((value - statistics[i % bins]) * statistics[bins + i % bins]);
    ++i;
  }
  Rows rows((frames.size() + model.stack - 1) / model.stack);
  for (std::size_t i = 0; const Vector& frame : with_deltas(frames, model.deltas)) {
    Vector& stacked = rows[i++ / model.stack];
    stacked = join(stacked, frame);
  }
  for (Vector& stacked : rows) {
    stacked.resize(model.stack * bins * (1 + model.deltas));
  }
  return rows;
}

/// Training takes the moments of each group of recordings, and otherwise the running ones serve.
inline void batch_norm(const Recogniser& model, const std::string& name, bool trains,
                       Encoded& batch) {
  const Vector& norm = model.weights.at(name + ".norm");
  const std::size_t channels = norm.size() / 2;
  batch.moments[name + ".running"] = channel_moments(batch.values, channels);
  for (std::span<Rows> rest = batch.values; !rest.empty();) {
    const std::span<Rows> group = rest.first(std::min<std::size_t>(model.norm_group, rest.size()));
    normalise(group,
              trains ? channel_moments(group, channels) : model.weights.at(name + ".running"),
              norm);
    rest = rest.subspan(group.size());
  }
}

inline void front_end(const Recogniser& model, bool trains, Encoded& batch) {
  const Tensors& weights = model.weights;
  Index channels = 1 + model.deltas;
  const auto convolution = [&](const std::string& name, Index stride) {
    for (Rows& map : batch.values) {
      map = convolve(map, weights.at(name + ".weight"), channels, stride);
    }
    batch_norm(model, name, trains, batch);
    channels = std::ssize(weights.at(name + ".norm")) / 2;
  };
  for (int i = 0; weights.contains("convolution." + std::to_string(i) + ".weight"); ++i) {
    convolution("convolution." + std::to_string(i), 2);
  }
  if (weights.contains("conv_lstm.bias")) {
    for (Rows& map : batch.values) {
      map = conv_lstm(map, weights, channels);
    }
    channels = std::ssize(weights.at("conv_lstm.bias")) / 4;
    convolution("conv_lstm.output", 1);
  }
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

/// `matrix` times each row.
inline Rows project(const Vector& matrix, Rows rows) {
  for (Vector& row : rows) {
    row = detail::product(matrix, row);
  }
  return rows;
}

inline Encoded encode(const Recogniser& model, const std::vector<Recording>& recordings,
                      bool trains) {
  Encoded batch;
  for (const Recording& recording : recordings) {
    batch.values.push_back(detail::stack_frames(model, recording));
  }
  detail::front_end(model, trains, batch);
  for (int layer = 0; layer < model.layers; ++layer) {
    for (Rows& rows : batch.values) {
      rows = detail::encoder_layer(model, layer, rows);
    }
    const std::string name = "encoder." + std::to_string(layer) + ".projection";
    if (model.weights.contains(name + ".weight")) {
      for (Rows& rows : batch.values) {
        rows = project(model.weights.at(name + ".weight"), rows);
      }
      detail::batch_norm(model, name, trains, batch);
    }
  }
  return batch;
}

/// One recording, outside training.
inline Rows encode(const Recogniser& model, const Vector& frames) {
  return encode(model, {{frames}}, false).values[0];
}

/// A row for each action.
struct Decoded {
  Rows scores;
  Rows attention;
};

/// The scores from which each of the actions was chosen. The decoder is first fed token 0.
inline Decoded decode(const Recogniser& model, const Rows& values, const Tokens& actions) {
  using detail::join;
  using detail::product;
  const Tensors& weights = model.weights;
  const Vector& bias = weights.at("decoder.bias");
  const Index embedding = std::ssize(weights.at("decoder.weight_ih")) / std::ssize(bias);
  const Rows keys = project(weights.at("attention.key"), values);

  detail::State state{Vector(bias.size() / 4), Vector(bias.size() / 4)};
  Vector context(weights.at("encoder.0.norm").size() / 2);
  Vector attention = join({1}, Vector(values.size()));
  Decoded decoded;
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
    decoded.attention.push_back(attention);
    decoded.scores.push_back(product(weights.at("decoder.output"), join(context, state.hidden)));
    fed = action;
  }
  return decoded;
}

/// The scores of the token after `prefix`.
inline Vector next_scores(const Recogniser& model, const Rows& values, Tokens prefix) {
  prefix.emplace_back();
  return decode(model, values, prefix).scores.back();
}

}  // namespace ocd::reference
