#include "host/learners/trajectory_store.hpp"

#include <algorithm>

#include "host/common/error.hpp"

namespace ocd {

TrajectoryStore::TrajectoryStore(Device& device, const Learner& learner,
                                 std::span<const Index> caps)
    : device_(device) {
  if (learner.aggregate == 0) {
    return;
  }
  for (const Index cap : caps) {
    offsets_.push_back(offsets_.back() + 1 + learner.aggregate * cap);
  }
  device_offsets_ = device.copy_of(std::span<const Index>(offsets_));
  values_ = device.allocate(offsets_.back() * sizeof(Token));
  device.clear(values_.bytes());
  aggregate_ = {{static_cast<Token*>(values_.data()), {offsets_.back()}},
                static_cast<const Index*>(device_offsets_.data()),
                learner.aggregate,
                learner.replay};
}

std::vector<float> TrajectoryStore::download() const {
  if (aggregate_.slots == 0) {
    return {};
  }
  const std::vector<Token> values = device_.download(aggregate_.values);
  return {values.begin(), values.end()};
}

void TrajectoryStore::assign(std::span<const float> values, Token vocabulary) {
  constexpr float kMostVisits = 1 << 24;
  bool fits = std::ssize(values) == offsets_.back();
  for (std::size_t example = 0; fits && example + 1 < offsets_.size(); ++example) {
    for (Index i = offsets_[example]; i < offsets_[example + 1]; ++i) {
      const float limit = i == offsets_[example] ? kMostVisits : static_cast<float>(vocabulary);
      fits = fits && values[i] >= 0 && values[i] < limit;
    }
  }
  if (!fits) {
    throw InputError("the checkpoint's trajectories do not fit its data");
  }
  if (!values.empty()) {
    const std::vector<Token> tokens(values.begin(), values.end());
    device_.upload(values_.data(), tokens.data(), values_.bytes().size);
  }
}

}  // namespace ocd
