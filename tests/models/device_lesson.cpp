#include "tests/models/device_lesson.hpp"

#include "host/learners/lesson.hpp"
#include "host/tasks/transcription.hpp"
#include "tests/support/device_array.hpp"

namespace ocd::test {
namespace {

using Integers = DeviceArray<std::int32_t, 1>;

/// A block that takes its memory from an arena, with that memory.
template <class Block>
class Placed {
 public:
  template <class... Arguments>
  explicit Placed(Device& device, Arguments&&... arguments)
      : memory_(device, measure(arguments...)),
        arena_(memory_.bytes(), "test"),
        block_(arena_, arguments...) {}

  Block& operator*() { return block_; }
  Block* operator->() { return &block_; }

 private:
  static std::size_t measure(auto&... arguments) {
    ops::Arena arena;
    const Block block(arena, arguments...);
    return arena.used();
  }

  DeviceBytes memory_;
  ops::Arena arena_;
  Block block_;
};

template <class Measure>
Tokens for_each_example(const Exercise& exercise, const Measure& measure) {
  Tokens values;
  for (const Example& example : exercise.examples) {
    values.push_back(static_cast<std::int32_t>(measure(example)));
  }
  return values;
}

Integers upload(Device& device, const Tokens& values) {
  return {device, {std::ssize(values)}, values};
}

/// The examples' `part` as the rows of a [B, longest] array.
template <class Part>
Part padded(const Exercise& exercise, Part Example::* part, typename Part::value_type padding) {
  const auto size = [&](const Example& example) { return (example.*part).size(); };
  const std::size_t longest = std::ranges::max(for_each_example(exercise, size));
  Part rows(exercise.examples.size() * longest, padding);
  for (std::size_t row = 0; const Example& example : exercise.examples) {
    std::ranges::copy(example.*part, rows.begin() + row++ * longest);
  }
  return rows;
}

Vector download(Device& device, View<const Real, 3> dense) {
  const DeviceArray<float, 3> copy(device, dense.shape);
  ops::copy_rows(device, {dense, copy.view()});
  return copy.download();
}

template <class T>
std::vector<T> repeat_each(const std::vector<T>& items, int copies) {
  std::vector<T> repeated;
  for (const T& item : items) {
    repeated.insert(repeated.end(), copies, item);
  }
  return repeated;
}

/// With an example for each of the learner's rows.
Exercise with_copies(Exercise exercise) {
  exercise.examples = repeat_each(exercise.examples, exercise.learner.copies().size());
  return exercise;
}

/// An exercise on a device, ready for any policy.
class DeviceLesson {
 public:
  DeviceLesson(Device& device, const Exercise& exercise, bool general_only = false,
               const ops::Aggregate& aggregate = {})
      : device_(device),
        exercise_(with_copies(exercise)),
        batch_(std::ssize(exercise_.examples)),
        lengths_(upload(device, for_each_example(exercise_, length_of))),
        longest_(std::ranges::max(lengths_.download())),
        capacity_(exercise.learner.cap(longest_)),
        references_(device, {batch_, longest_}, padded(exercise_, &Example::reference, -1)),
        caps_(upload(device, for_each_example(exercise_,
                                              [&](const Example& example) {
                                                return exercise.learner.cap(length_of(example));
                                              }))),
        indices_(upload(device, for_each_example(exercise_, std::mem_fn(&Example::index)))),
        update_(device, sizeof(ops::Update)),
        tally_(device, sizeof(ops::Tally)),
        starts_word_(device, exercise.vocabulary),
        task_(device, device, Sequences{references_.view().transposed(), lengths_.view()},
              View<const std::uint8_t, 1>(static_cast<std::uint8_t*>(starts_word_.bytes().data),
                                          {exercise.vocabulary}),
              capacity_, general_only),
        lesson_(device, device, exercise_.learner,
                LessonRows{{update(), indices_.view()}, caps_.view(), capacity_, aggregate},
                general_only) {
    update_.upload(std::vector{exercise.update});
    tally_.upload(std::vector<ops::Tally>(1));
    std::vector<std::uint8_t> flags(exercise.vocabulary);
    for (Token token = 0; token < exercise.vocabulary; ++token) {
      flags[token] = token == kSpace ? 1 : 0;
    }
    starts_word_.upload(flags);
  }

  DecoderRows rows() const { return {capacity_, exercise_.learner.copies().size()}; }

  /// These two have an entry for each example, not for each row.
  ops::Noise noise() const { return {update(), ops::every(indices_.view(), rows().copies)}; }
  CtcTargets ctc_targets() const {
    return {{ops::every(references_.view(), rows().copies).transposed(),
             ops::every(lengths_.view(), rows().copies)},
            tally()};
  }

  RolledIn roll_in(Policy& policy, bool keeps_scores) {
    lesson_->roll_in(policy, *task_);
    RolledIn result{read_actions()};
    if (keeps_scores) {
      result.scores = read_scores(policy, result.actions).taken;
    }
    return result;
  }

  Learned learn(Policy& policy, float* gradient) {
    lesson_->learn(policy, *task_, gradient, tally());
    const std::vector<Tokens> actions = read_actions();
    const auto [taken, later] = read_scores(policy, actions);
    return {actions, tally_.download<ops::Tally>().front(),
            device_.download(View<const float, 1>(lesson_->normaliser(), {1})).front(), taken,
            later};
  }

 private:
  struct Scores {
    std::vector<Rows> taken;
    Vector later;
  };

  static Index length_of(const Example& example) { return std::ssize(example.reference); }

  const ops::Update* update() const { return static_cast<ops::Update*>(update_.bytes().data); }
  ops::Tally* tally() const { return static_cast<ops::Tally*>(tally_.bytes().data); }

  std::vector<Tokens> read_actions() {
    const Tokens all = device_.download(lesson_->trajectory().actions);
    const Tokens steps = device_.download(lesson_->trajectory().steps);
    std::vector<Tokens> actions(batch_);
    for (Index row = 0; row < batch_; ++row) {
      for (Index step = 0; step < steps[row]; ++step) {
        actions[row].push_back(all.at((step + 1) * batch_ + row));
      }
    }
    return actions;
  }

  Scores read_scores(const Policy& policy, const std::vector<Tokens>& actions) {
    const Vector all = download(device_, policy.scores());
    const std::size_t steps = std::ranges::max(actions, {}, &Tokens::size).size();
    Scores scores{std::vector<Rows>(batch_)};
    auto next = all.begin();
    for (std::size_t step = 0; step < steps; ++step) {
      for (Index row = 0; row < batch_; ++row, next += exercise_.vocabulary) {
        Vector& into = step < actions[row].size() ? scores.taken[row].emplace_back() : scores.later;
        into.insert(into.end(), next, next + exercise_.vocabulary);
      }
    }
    return scores;
  }

  Device& device_;
  Exercise exercise_;
  Index batch_;
  Integers lengths_;
  Index longest_;
  Index capacity_;
  DeviceArray<Token, 2> references_;
  Integers caps_;
  Integers indices_;
  DeviceBytes update_;
  DeviceBytes tally_;
  DeviceBytes starts_word_;
  Placed<Transcription> task_;
  Placed<Lesson> lesson_;
};

std::vector<float> flat_weights(const ParameterTable& table, const Tensors& tensors) {
  std::vector<float> flat(table.size());
  for (const ParameterTable::Entry& entry : table.entries()) {
    std::ranges::copy(tensors.at(entry.name), flat.begin() + entry.offset);
  }
  return flat;
}

Tokens frame_counts(const Problem& problem) {
  return for_each_example(
      problem, [&](const Example& example) { return std::ssize(example.frames) / problem.bins(); });
}

Vector statistics_of(const Problem& problem) {
  const Vector global = concatenate({{problem.model.mean, problem.model.inverse_deviation}});
  Rows rows;
  for (const Example& example : problem.examples) {
    rows.push_back(example.statistics.empty() ? global : example.statistics);
  }
  return concatenate({rows});
}

/// A problem's model and speech on a device.
struct DeviceRecogniser {
  Recogniser network;
  Weights weights;
  Integers counts;
  DeviceArray<float, 3> frames;
  DeviceArray<float, 3> statistics;
  DeviceLesson lesson;
  Placed<Recogniser::Pass> pass;

  DeviceRecogniser(Device& device, const Problem& problem, bool trains,
                   std::optional<DecoderRows> rows = {})
      : network(problem.options, {problem.bins()}, problem.vocabulary),
        weights(device, flat_weights(network.parameters(), problem.model.weights)),
        counts(upload(device, frame_counts(problem))),
        frames(device,
               {counts.view().size(), std::ranges::max(frame_counts(problem)), problem.bins()},
               padded(problem, &Example::frames, kNan)),
        statistics(device, {counts.view().size(), 2, problem.bins()}, statistics_of(problem)),
        lesson(device, problem, problem.options.general_only),
        pass(device, network,
             PassContext{device, weights, trains, trains ? lesson.noise() : ops::Noise{}},
             Speech{frames.view(), counts.view(), statistics.view()}, rows.value_or(lesson.rows()),
             lesson.ctc_targets()) {}
};

class ScriptedPolicy final : public Policy {
 public:
  ScriptedPolicy(Device& device, const Script& script, Index capacity)
      : scores_(device, {capacity, std::ssize(script), std::ssize(script[0][0])}) {
    std::vector<Rows> steps(capacity);
    for (Index step = 0; step < capacity; ++step) {
      for (const Rows& rows : script) {
        steps[step].push_back(rows[std::min(step, std::ssize(rows) - 1)]);
      }
    }
    scores_.upload(concatenate(steps));
  }

  void start() override {}
  View<const Real, 2> step(const ops::Trajectory& /*trajectory*/,
                           const ops::DecoderStep& at) override {
    return scores()[at.number];
  }
  void gather(View<const std::int32_t, 1> /*sources*/, const ops::DecoderStep& /*at*/) override {}
  View<Real, 3> scores() const override { return scores_.view(); }
  void backward(const ops::Trajectory& /*trajectory*/, Index /*steps*/,
                float* /*gradient*/) override {}

 private:
  DeviceArray<Real, 3> scores_;
};

Lists search(Device& device, Policy& policy, const ops::BeamOptions& options, const Tokens& caps,
             Index vocabulary) {
  const Integers limits = upload(device, caps);
  Placed<BeamSearch> beams(device, device, options, limits.view(), std::ranges::max(caps),
                           vocabulary);
  return (*beams)(policy);
}

}  // namespace

RolledIn roll_in(Device& device, const Problem& problem, bool trains) {
  DeviceRecogniser model(device, problem, trains);
  RolledIn rolled = model.lesson.roll_in(*model.pass, trains);
  rolled.fused = model.pass->fused_loops();
  return rolled;
}

Learned learn(Device& device, const Problem& problem) {
  DeviceRecogniser model(device, problem, true);
  const ParameterTable& table = model.network.parameters();
  // Only the tensors are poisoned: the optimiser zeroes the gaps between them, once.
  Tensors poison = problem.model.weights;
  for (auto& [name, values] : poison) {
    std::ranges::fill(values, kNan);
  }
  DeviceBytes gradient(device, table.size() * sizeof(float));
  gradient.upload(flat_weights(table, poison));

  Learned learned = model.lesson.learn(*model.pass, static_cast<float*>(gradient.bytes().data));
  learned.fused = model.pass->fused_loops();
  const std::vector<float> flat = gradient.download<float>();
  learned.gap_gradients.assign(flat.begin(), flat.end());
  for (const ParameterTable::Entry& entry : table.entries()) {
    const auto first = learned.gap_gradients.begin() + entry.offset;
    learned.gradients[entry.name].assign(first, first + entry.size);
    std::fill_n(first, entry.size, 0);
  }
  return learned;
}

Learned learn(Device& device, const Exercise& exercise, const Script& script,
              const ops::Aggregate& aggregate) {
  DeviceLesson lesson(device, exercise, false, aggregate);
  ScriptedPolicy policy(device, script, lesson.rows().capacity);
  return lesson.learn(policy, nullptr);
}

Lists search(Device& device, const Problem& problem, const ops::BeamOptions& options,
             const Tokens& caps) {
  DeviceRecogniser model(device, problem, false,
                         DecoderRows{std::ranges::max(caps), options.width});
  return search(device, *model.pass, options, caps, problem.vocabulary);
}

Lists search(Device& device, const Script& script, const ops::BeamOptions& options,
             const Tokens& caps) {
  ScriptedPolicy policy(device, repeat_each(script, options.width), std::ranges::max(caps));
  return search(device, policy, options, caps, std::ssize(script[0][0]));
}

Vector encode(Device& device, const Problem& problem) {
  ParameterTable table;
  const Encoder encoder(table, problem.options.encoder, problem.bins(), false);
  const Weights weights(device, flat_weights(table, problem.model.weights));
  const Tokens counts = frame_counts(problem);
  const Integers lengths = upload(device, counts);
  const DeviceArray<Real, 3> frames(device, {std::ssize(counts), counts[0], problem.bins()},
                                    padded(problem, &Example::frames, kNan));
  const DeviceArray<Real, 3> input(device, {counts[0], std::ssize(counts), problem.bins()});
  ops::copy_rows(device, {frames.view().transposed(), input.view()});

  const DeviceLesson lesson(device, problem);
  Placed<Encoder::Pass> pass(device, encoder, PassContext{device, weights, true, lesson.noise()},
                             input.view(), lengths.view(), false);
  pass->forward();
  return download(device, pass->output());
}

}  // namespace ocd::test
