#include "host/training/optimizer.hpp"

#include <algorithm>

namespace ocd {

float Schedule::at(Index update) const {
  const auto share = [](Index done, Index total) {
    return std::clamp(static_cast<float>(done) / static_cast<float>(total), 0.0F, 1.0F);
  };
  const float rise = warmup > 0 ? share(update, warmup) : 1;
  const float fall = decay_steps > 0 ? share(update - decay_start, decay_steps) : 0;
  return peak * rise * (1 - fall * (1 - decay_floor));
}

Adam::Adam(Device& device, const ops::AdamOptions& options, Index size)
    : device_(device), options_(options) {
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
  device_.for_each_row(chunks, ops::SquareGradient{gradient_, squares_.data});
  device_.for_each_row(
      1, ops::PrepareAdam{options_, squares_, normaliser, update, factors_.data, tally});
  device_.for_each_row(
      chunks, ops::ApplyAdam{options_, factors_.data, gradient_, means_.data, variances_.data,
                             averages_.data, weights.master(), weights.working()});
}

Adam::Moments Adam::download() const {
  return {device_.download(means_), device_.download(variances_), device_.download(averages_)};
}

void Adam::assign(const Moments& moments) {
  device_.upload(means_.data, moments.means.data(), ops::bytes_of(means_).size);
  device_.upload(variances_.data, moments.variances.data(), ops::bytes_of(variances_).size);
  device_.upload(averages_.data, moments.averages.data(), ops::bytes_of(averages_).size);
}

}  // namespace ocd
