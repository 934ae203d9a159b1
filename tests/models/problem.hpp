// What a test asks a learner and a recogniser to do, on the host, and the answer in fp64.
#pragma once

#include <cstdint>
#include <vector>

#include "host/learners/learner.hpp"
#include "host/models/recogniser.hpp"
#include "tests/reference/loss.hpp"
#include "tests/reference/recogniser.hpp"

namespace ocd::test {

using reference::Rows;
using reference::Tensors;
using reference::Tokens;
using reference::Vector;

/// Short caps keep simulated runs quick.
inline constexpr Learner kOcd{.cap_ratio = 1, .cap_extra = 1};
inline constexpr Learner kMle{.roll_in = RollIn::reference, .target = Target::gold};

/// The one token that starts a word.
inline constexpr Token kSpace = 2;

struct Example {
  std::int32_t index = 0;  ///< In the data set.
  Tokens reference;
  Vector frames;      ///< [frames, bins]
  Vector statistics;  ///< [2, bins], or empty for the model's.
};

/// One batch for one learner.
struct Exercise {
  Learner learner = kOcd;
  Token vocabulary = 0;
  std::vector<Example> examples;
  ops::Update update{.seed = 7, .number = 3};
};

struct Problem : Exercise {
  RecogniserOptions options;
  reference::Recogniser model;

  Index bins() const { return std::ssize(model.mean); }
};

/// Widths that are odd, and all different.
inline constexpr RecogniserOptions kTinyOptions{
    .stack = 2,
    .encoder = {.layers = 2, .hidden = 3},
    .decoder = {.embedding = 3, .hidden = 5, .attention_width = 7, .location_taps = 3}};

struct ExampleSize {
  Index frames;
  Index tokens;
};

/// Random weights, statistics, frames and references.
Problem random_problem(const RecogniserOptions& options, Index bins, Token vocabulary,
                       const std::vector<ExampleSize>& sizes);

Problem tiny_problem(const RecogniserOptions& options = kTinyOptions,
                     const std::vector<ExampleSize>& sizes = {{7, 3}, {11, 2}, {2, 1}});

reference::Encoded expected_encoding(const Problem& problem, bool trains = true);

/// For each roll-in, a row for each of its actions. An example has one roll-in, or for policy
/// gradient several neighbouring ones.
std::vector<Rows> expected_scores(const Problem& problem, const std::vector<Tokens>& actions,
                                  bool trains = true);

/// The sum of the steps' losses, and their gradients one after another.
reference::RowLoss expected_loss(const Exercise& exercise, const std::vector<Tokens>& actions,
                                 const std::vector<Rows>& scores);

/// The sum over the examples whose references fit their frames, and 0 with no CTC head.
double expected_ctc_loss(const Problem& problem);

Vector concatenate(const std::vector<Rows>& batch);

}  // namespace ocd::test
