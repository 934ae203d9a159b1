#include "tests/models/problem.hpp"

#include "tests/reference/sequences.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {
namespace {

Tokens target_set(const Exercise& exercise, const Tokens& gold, const Tokens& actions,
                  std::size_t step, const Vector& scores) {
  const Target target = exercise.learner.target;
  const Tokens prefix(actions.begin(), actions.begin() + static_cast<Index>(step));
  Tokens optimal = reference::completions(gold, prefix, ops::kEndToken).back().tokens;
  switch (target) {
    case Target::gold:
      return {step < gold.size() ? gold[step] : ops::kEndToken};
    case Target::reward:
      return {actions[step]};
    case Target::likeliest:
      return {std::ranges::max(optimal, {}, [&](Token token) { return scores[token]; })};
    case Target::shortest:
    case Target::same_words:
      return {reference::first_of_best_completion(gold, prefix, exercise.vocabulary,
                                                  target == Target::same_words ? kSpace : -1)};
    case Target::optimal:
      break;
  }
  return optimal;
}

/// What policy gradient multiplies the losses of one example's roll-ins by.
Vector advantages(const Learner& learner, const Tokens& gold, std::span<const Tokens> roll_ins) {
  Vector costs;
  for (Tokens written : roll_ins) {
    std::erase(written, ops::kEndToken);
    costs.push_back(reference::edit_distance(gold, written) / (1.0 + std::ssize(gold)));
  }
  const std::size_t first = costs.size() - learner.samples;
  const double total = std::accumulate(costs.end() - learner.samples, costs.end(), 0.0);
  Vector weights(costs.size());
  weights[0] = learner.gold_weight;
  for (std::size_t i = first; i < costs.size(); ++i) {
    const double baseline = learner.baseline == Baseline::self_critical
                                ? costs[first - 1]
                                : (total - costs[i]) / (learner.samples - 1);
    weights[i] = (baseline - costs[i]) / learner.samples;
  }
  return weights;
}

}  // namespace

Problem random_problem(const RecogniserOptions& options, Index bins, Token vocabulary,
                       const std::vector<ExampleSize>& sizes) {
  Random random;
  Problem problem{
      {.vocabulary = vocabulary},
      options,
      {random.reals(bins, 1), random.reals(bins, 0.5), options.stack, options.encoder.cell,
       options.encoder.layers, options.deltas, options.encoder.norm_group}};
  for (double& scale : problem.model.inverse_deviation) {
    scale = static_cast<float>(1 + scale);
  }
  const Recogniser network(options, {bins}, vocabulary);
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

reference::Encoded expected_encoding(const Problem& problem, bool trains) {
  std::vector<reference::Recording> recordings;
  recordings.reserve(problem.examples.size());
  for (const Example& example : problem.examples) {
    recordings.push_back({example.frames, example.statistics});
  }
  return reference::encode(problem.model, recordings, trains);
}

std::vector<Rows> expected_scores(const Problem& problem, const std::vector<Tokens>& actions,
                                  bool trains) {
  const std::vector<Rows> values = expected_encoding(problem, trains).values;
  const std::size_t copies = actions.size() / values.size();
  std::vector<Rows> scores(actions.size());
  for (std::size_t row = 0; row < actions.size(); ++row) {
    scores[row] = reference::decode(problem.model, values[row / copies], actions[row]).scores;
  }
  return scores;
}

reference::RowLoss expected_loss(const Exercise& exercise, const std::vector<Tokens>& actions,
                                 const std::vector<Rows>& scores) {
  const Learner& learner = exercise.learner;
  const std::size_t copies = actions.size() / exercise.examples.size();
  reference::RowLoss total;
  for (std::size_t row = 0; row < actions.size(); ++row) {
    const Tokens& gold = exercise.examples[row / copies].reference;
    const auto roll_ins = std::span(actions).subspan(row - row % copies, copies);
    const double weight =
        learner.target == Target::reward ? advantages(learner, gold, roll_ins)[row % copies] : 1;
    for (std::size_t step = 0; step < actions[row].size(); ++step) {
      const Tokens set = target_set(exercise, gold, actions[row], step, scores[row][step]);
      const auto [loss, gradient] =
          reference::row_loss({scores[row][step], set}, {.smoothing = learner.smoothing});
      total.loss += weight * loss;
      for (const double slope : gradient) {
        total.gradient.push_back(weight * slope);
      }
    }
  }
  return total;
}

double expected_ctc_loss(const Problem& problem) {
  const auto head = problem.model.weights.find("ctc.output");
  if (head == problem.model.weights.end()) {
    return 0;
  }
  double loss = 0;
  for (std::size_t row = 0; const Rows& values : expected_encoding(problem).values) {
    const double probability = reference::ctc_probability(reference::project(head->second, values),
                                                          problem.examples[row++].reference);
    loss -= probability > 0 ? std::log(probability) : 0;
  }
  return loss;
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
