// A model's parameters lie in one flat buffer. A layer keeps only their places in it, so the same
// layer reads any set of weights, and writes gradients laid out the same way.
#pragma once

#include <ocd/view.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/device/device.hpp"
#include "ops/model/adam.hpp"

namespace ocd {

template <int Rank>
struct Parameter {
  Index offset = 0;
  Index shape[Rank]{};

  View<float, Rank> in(float* flat) const { return {flat + offset, shape}; }
  View<const float, Rank> in(const float* flat) const { return {flat + offset, shape}; }
  View<const Real, Rank> in(RealPointer<const Real> flat) const { return {flat + offset, shape}; }
};

class ParameterTable {
 public:
  struct Entry {
    std::string name;
    std::vector<Index> shape;
    Index offset;
    Index size;
    float range;
    ops::Role role;
  };

  /// The parameter starts uniform within plus or minus `range`.
  template <int Rank>
  Parameter<Rank> add(const std::string& name, const Index (&shape)[Rank], float range) {
    return place(name, shape, range, ops::Role::learned);
  }

  /// A running statistic, which starts at 0. Its layer writes each batch's value as its gradient.
  template <int Rank>
  Parameter<Rank> track(const std::string& name, const Index (&shape)[Rank]) {
    return place(name, shape, 0, ops::Role::tracked);
  }

  const std::vector<Entry>& entries() const { return entries_; }

  /// Of the flat buffer, with the gaps that align each parameter. They always hold 0.
  Index size() const { return size_; }

  std::vector<float> initial_values(std::uint32_t seed) const;

  /// One for each of the optimiser's chunks. A tracked entry has its chunks to itself.
  std::vector<ops::Role> roles() const;

 private:
  template <int Rank>
  Parameter<Rank> place(const std::string& name, const Index (&shape)[Rank], float range,
                        ops::Role role) {
    Parameter<Rank> parameter{add_entry({name, {shape, shape + Rank}, 0, 0, range, role})};
    std::ranges::copy(shape, parameter.shape);
    return parameter;
  }

  /// Fills in its size and its offset, and returns that.
  Index add_entry(Entry entry);

  std::vector<Entry> entries_;
  Index size_ = 0;
};

/// The usual initial range for a parameter that sums over `inputs` terms.
float fan_in_range(Index inputs);

/// One set of weights on a device: in fp32, and in the working precision for the GEMMs.
class Weights {
 public:
  Weights(Device& device, std::span<const float> values);

  void assign(std::span<const float> values);
  /// Takes another's values, with the noise that `update`, on the device, asks for.
  void assign_with_noise(const Weights& clean, const ops::Update* update);
  std::vector<float> download() const;

  Index size() const { return size_; }
  float* master() { return static_cast<float*>(master_.data()); }
  const float* master() const { return static_cast<const float*>(master_.data()); }
  RealPointer<Real> working() { return working_; }
  RealPointer<const Real> working() const { return working_; }

 private:
  Device& device_;
  Index size_;
  Buffer master_;
  Buffer rounded_;  ///< Empty when the working precision is fp32.
  RealPointer<Real> working_;
};

}  // namespace ocd
