#include "host/learners/beam_search.hpp"

#include <algorithm>

namespace ocd {
namespace {

/// A GPU does not know that a search is over unless the host asks, which stalls it.
constexpr int kStepsBetweenChecks = 16;

}  // namespace

BeamSearch::BeamSearch(ops::Arena& arena, Device& device, const ops::BeamOptions& options,
                       View<const std::int32_t, 1> caps, Index capacity, Index vocabulary)
    : device_(device) {
  const Index rows = caps.size() * options.width;
  beams_ = {options,
            caps,
            take_trajectory(arena, capacity, rows),
            arena.take<std::int32_t>({capacity, rows}),
            arena.take<float>({rows}),
            arena.take<ops::Finished>({caps.size(), options.best}),
            arena.take<float>({rows, vocabulary}),
            arena.take<Token>({rows})};
}

std::vector<std::vector<Hypothesis>> BeamSearch::operator()(Policy& policy) {
  device_.clear(ops::bytes_of(beams_.trajectory.actions));
  device_.clear(ops::bytes_of(beams_.parents));
  device_.for_each_row(beams_.caps.size(), ops::StartBeams{beams_});
  policy.start();
  device_.split(1, beams_.caps.size(),
                [&](ops::Range /*group*/, ops::Range examples) { search(policy, examples); });
  return read();
}

void BeamSearch::search(Policy& policy, ops::Range examples) {
  const ops::Trajectory& trajectory = beams_.trajectory;
  const int width = beams_.options.width;
  const ops::Range rows{examples.first * width, examples.count * width};
  const View<const std::int32_t, 1> steps = ops::slice(trajectory.steps, 0, rows);
  ops::DecoderStep at{trajectory.steps, 0, rows};
  while (at.number < device_.longest(steps, trajectory.capacity())) {
    device_.for_each_row(rows.count, ops::ExtendBeams{beams_, at, policy.step(trajectory, at)});
    device_.for_each_row(examples.count, ops::PruneBeams{beams_, at.number, examples.first});
    ++at.number;
    if (width > 1) {
      policy.gather(beams_.parents[at.number - 1], at);
    }
    if (at.number % kStepsBetweenChecks == 0 && std::ranges::max(device_.download(steps)) == 0) {
      break;
    }
  }
}

std::vector<std::vector<Hypothesis>> BeamSearch::read() {
  const Index rows = beams_.parents.shape[1];
  const std::vector<Token> actions = device_.download(beams_.trajectory.actions);
  const std::vector<std::int32_t> parents = device_.download(beams_.parents);
  std::vector<std::vector<Hypothesis>> lists(beams_.caps.size());
  for (Index place = 0; const ops::Finished& finished : device_.download(beams_.finished)) {
    std::vector<Hypothesis>& list = lists[place++ / beams_.options.best];
    if (finished.steps == 0) {
      continue;
    }
    std::vector<Token> taken(finished.steps);
    for (Index step = finished.steps - 1, row = finished.row; step >= 0; --step) {
      taken[step] = actions[(step + 1) * rows + row];
      row = parents[step * rows + row];
    }
    list.push_back({std::move(taken), finished.log_probability, finished.score});
  }
  return lists;
}

}  // namespace ocd
