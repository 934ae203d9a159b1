#include "tests/models/problem.hpp"

#include "tests/support/numbers.hpp"

namespace ocd::test {
namespace {

Tokens target_set(Target target, const Tokens& gold, const Tokens& actions, std::size_t step) {
  if (target == Target::gold) {
    return {step < gold.size() ? gold[step] : ops::kEndToken};
  }
  return reference::completions(gold, actions, ops::kEndToken)[step].tokens;
}

}  // namespace

Problem random_problem(const RecogniserOptions& options, Index bins, Token vocabulary,
                       const std::vector<ExampleSize>& sizes) {
  Random random;
  Problem problem{{.vocabulary = vocabulary},
                  options,
                  {random.reals(bins, 1), random.reals(bins, 0.5), options.stack,
                   options.encoder.cell, options.encoder.layers}};
  for (double& scale : problem.model.inverse_deviation) {
    scale = static_cast<float>(1 + scale);
  }
  const Recogniser network(options, bins, vocabulary);
  for (const ParameterTable::Entry& entry : network.parameters().entries()) {
    // A tensor that starts at zero would hide a term that leaves it out.
    problem.model.weights[entry.name] =
        random.reals(entry.size, entry.range > 0 ? entry.range : 0.3);
  }
  for (const auto& [frames, tokens] : sizes) {
    Example& example = problem.examples.emplace_back(
        Example{random.integer(0, 1'000'000), Tokens(tokens), random.reals(frames * bins, 2)});
    std::ranges::generate(example.reference, [&] { return random.integer(1, vocabulary - 1); });
  }
  return problem;
}

Problem tiny_problem(const RecogniserOptions& options, const std::vector<ExampleSize>& sizes) {
  return random_problem(options, 3, 5, sizes);
}

std::vector<Rows> expected_scores(const Problem& problem, const std::vector<Tokens>& actions) {
  std::vector<Rows> scores;
  for (std::size_t row = 0; const Example& example : problem.examples) {
    const Rows values = reference::encode(problem.model, example.frames);
    scores.push_back(reference::decode(problem.model, values, actions[row++]));
  }
  return scores;
}

reference::RowLoss expected_loss(const Exercise& exercise, const std::vector<Tokens>& actions,
                                 const std::vector<Rows>& scores) {
  const Learner& learner = exercise.learner;
  reference::RowLoss total;
  for (std::size_t row = 0; row < actions.size(); ++row) {
    for (std::size_t step = 0; step < actions[row].size(); ++step) {
      const Tokens set =
          target_set(learner.target, exercise.examples[row].reference, actions[row], step);
      const auto [loss, gradient] =
          reference::row_loss({scores[row][step], set}, {.smoothing = learner.smoothing});
      total.loss += loss;
      total.gradient.insert(total.gradient.end(), gradient.begin(), gradient.end());
    }
  }
  return total;
}

Vector concatenate(const std::vector<Rows>& batch) {
  Vector values;
  for (const Rows& rows : batch) {
    for (const Vector& row : rows) {
      values.insert(values.end(), row.begin(), row.end());
    }
  }
  return values;
}

}  // namespace ocd::test
