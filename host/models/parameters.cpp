#include "host/models/parameters.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include "ops/random.hpp"

namespace ocd {
namespace {

/// Parameters start on a multiple of this, which suits cuBLAS and the widest loads.
constexpr Index kAlignment = 64;

}  // namespace

Index ParameterTable::add_entry(const std::string& name, std::span<const Index> shape,
                                float range) {
  const Index size = std::reduce(shape.begin(), shape.end(), Index{1}, std::multiplies{});
  entries_.push_back({name, {shape.begin(), shape.end()}, size_, size, range});
  size_ += ops::round_up(size, kAlignment);
  return entries_.back().offset;
}

std::vector<float> ParameterTable::initial_values(std::uint32_t seed) const {
  std::vector<float> values(size_);
  ops::Random random{seed, ops::Purpose::weights};
  for (const Entry& entry : entries_) {
    for (Index i = 0; i < entry.size; ++i) {
      values[entry.offset + i] = entry.range * (2 * ops::to_uniform(random(i).words[0]) - 1);
    }
    ++random.layer;
  }
  return values;
}

float fan_in_range(Index inputs) {
  return 1 / std::sqrt(static_cast<float>(inputs));
}

Weights::Weights(Device& device, std::span<const float> values)
    : device_(device),
      size_(std::ssize(values)),
      master_(device.allocate(values.size_bytes())),
      working_(master()) {
  if (const RealType type = device.real_type(); type != RealType::fp32) {
    rounded_ = device.allocate(size_ * size_of(type));
    working_ = {rounded_.data(), type};
  }
  assign(values);
}

void Weights::assign(std::span<const float> values) {
  device_.upload(master(), values.data(), values.size_bytes());
  if (rounded_.data() != nullptr) {
    const Index shape[] = {size_ / kAlignment, 1, kAlignment};
    ops::copy_rows(device_, {{master(), shape}, {working_, shape}});
  }
}

std::vector<float> Weights::download() const {
  return device_.download(View<const float, 1>(master(), {size_}));
}

}  // namespace ocd
