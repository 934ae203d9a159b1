#include "host/training/optimizer.hpp"

#include <algorithm>
#include <cmath>

namespace ocd {

float Schedule::at(Index update, int drops) const {
  const auto share = [](Index done, Index total) {
    return std::clamp(static_cast<float>(done) / static_cast<float>(total), 0.0F, 1.0F);
  };
  const float rise = warmup > 0 ? share(update, warmup) : 1;
  const float fall = decay_steps > 0 ? share(update - decay_start, decay_steps) : 0;
  return peak * rise * (1 - fall * (1 - decay_floor)) *
         static_cast<float>(std::pow(drop_factor, drops));
}

bool Plateau::observe(const Schedule& schedule, Index update, Index errors) {
  waited = errors < fewest_errors || update <= schedule.patience_start ? 0 : waited + 1;
  fewest_errors = std::min(fewest_errors, errors);
  if (schedule.patience == 0 || waited < schedule.patience || drops >= schedule.most_drops) {
    return false;
  }
  waited = 0;
  ++drops;
  return true;
}

Adam::Adam(Device& device, const ops::AdamOptions& options, const ParameterTable& table)
    : device_(device), options_(options), roles_(device.copy_of<ops::Role>(table.roles())) {
  const Index size = table.size();
  ops::Arena measure;
  take_memory(measure, size);
  memory_ = device.allocate(measure.used());
  device.clear(memory_.bytes());
  ops::Arena arena(memory_.bytes(), "optimiser");
  take_memory(arena, size);
}

void Adam::take_memory(ops::Arena& arena, Index size) {
  gradient_ = arena.take<float>({size});
  means_ = arena.take<float>({size});
  variances_ = arena.take<float>({size});
  averages_ = arena.take<float>({size});
  squares_ = arena.take<float>({ops::ceil_div(size, ops::kAdamChunk)});
  factors_ = arena.take<ops::AdamFactors>({1});
}

void Adam::step(Weights& weights, const ops::Update* update, const float* normaliser,
                ops::Tally* tally) {
  const Index chunks = squares_.size();
  const auto* const roles = static_cast<const ops::Role*>(roles_.data());
  device_.for_each_row(chunks, ops::SquareGradient{gradient_, roles, squares_.data});
  device_.for_each_row(
      1, ops::PrepareAdam{options_, squares_, normaliser, update, factors_.data, tally});
  device_.for_each_row(
      chunks, ops::ApplyAdam{options_, factors_.data, gradient_, roles, means_.data,
                             variances_.data, averages_.data, weights.master(), weights.working()});
}

Adam::Moments Adam::download() const {
  return {device_.download(means_), device_.download(variances_), averages()};
}

void Adam::assign(const Moments& moments) {
  device_.upload(means_.data, moments.means.data(), ops::bytes_of(means_).size);
  device_.upload(variances_.data, moments.variances.data(), ops::bytes_of(variances_).size);
  device_.upload(averages_.data, moments.averages.data(), ops::bytes_of(averages_).size);
}

}  // namespace ocd
