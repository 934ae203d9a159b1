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

Index ParameterTable::add_entry(Entry entry) {
  const Index alignment = entry.role == ops::Role::tracked ? ops::kAdamChunk : kAlignment;
  entry.offset = ops::round_up(size_, alignment);
  entry.size = std::reduce(entry.shape.begin(), entry.shape.end(), Index{1}, std::multiplies{});
  size_ = entry.offset + ops::round_up(entry.size, alignment);
  return entries_.emplace_back(std::move(entry)).offset;
}

std::vector<ops::Role> ParameterTable::roles() const {
  std::vector<ops::Role> roles(ops::ceil_div(size_, ops::kAdamChunk), ops::Role::learned);
  for (const Entry& entry : entries_) {
    if (entry.role == ops::Role::tracked) {
      std::fill_n(roles.begin() + entry.offset / ops::kAdamChunk,
                  ops::ceil_div(entry.size, ops::kAdamChunk), entry.role);
    }
  }
  return roles;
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

void Weights::assign_with_noise(const Weights& clean, const ops::Update* update) {
  device_.for_each_row(ops::ceil_div(size_, ops::kAdamChunk),
                       ops::AddWeightNoise{update, {clean.master(), {size_}}, master(), working_});
}

std::vector<float> Weights::download() const {
  return device_.download(View<const float, 1>(master(), {size_}));
}

}  // namespace ocd
