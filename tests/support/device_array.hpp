// Device memory for tests. It has exactly the size asked for, so that a sanitizer sees any overrun,
// and it starts out poisoned: all bits set, which reads as NaN in fp32 and bf16, and as -1.
#pragma once

#include <ocd/view.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "host/device/device.hpp"
#include "tests/support/numbers.hpp"

namespace ocd::test {

class DeviceBytes {
 public:
  DeviceBytes(Device& device, std::size_t size)
      : device_(&device), buffer_(device.allocate(size)), size_(size) {
    poison();
  }

  Bytes bytes() const { return {buffer_.data(), size_}; }

  void poison() { upload(std::vector<std::uint8_t>(size_, 0xFF)); }

  template <class T>
  void upload(const std::vector<T>& values) {
    if (values.size() * sizeof(T) != size_) {
      throw std::length_error("the values do not fill the device array exactly");
    }
    if (size_ > 0) {
      device_->synchronize();
      device_->upload(buffer_.data(), values.data(), size_);
    }
  }

  template <class T>
  std::vector<T> download() const {
    std::vector<T> values(size_ / sizeof(T));
    if (size_ > 0) {
      device_->download(values.data(), buffer_.data(), size_);
    }
    return values;
  }

 private:
  Device* device_;
  Buffer buffer_;
  std::size_t size_;
};

/// A dense array of `std::int32_t`, `float` or `Real`. The host sees the last two as doubles.
template <class T, int Rank>
class DeviceArray {
  static constexpr bool kIntegers = std::is_same_v<T, std::int32_t>;

 public:
  using Values = std::vector<std::conditional_t<kIntegers, T, double>>;

  /// `type` is for arrays of `Real`.
  DeviceArray(Device& device, const Index (&shape)[Rank], RealType type = RealType::fp32)
      : view_({}, shape), type_(type), memory_(device, view_.size() * size_of(type)) {
    if constexpr (std::is_same_v<T, Real>) {
      view_.data = {memory_.bytes().data, type};
    } else {
      view_.data = static_cast<T*>(memory_.bytes().data);
    }
  }

  DeviceArray(Device& device, const Index (&shape)[Rank], const Values& values,
              RealType type = RealType::fp32)
      : DeviceArray(device, shape, type) {
    upload(values);
  }

  View<T, Rank> view() const { return view_; }

  void poison() { memory_.poison(); }

  void upload(const Values& values) {
    if constexpr (kIntegers) {
      memory_.upload(values);
    } else if (type_ == RealType::bf16) {
      std::vector<std::uint16_t> bits(values.size());
      std::ranges::transform(values, bits.begin(), to_bf16);
      memory_.upload(bits);
    } else {
      memory_.upload(std::vector<float>(values.begin(), values.end()));
    }
  }

  Values download() const {
    if constexpr (kIntegers) {
      return memory_.download<T>();
    } else if (type_ == RealType::bf16) {
      Values values(view_.size());
      std::ranges::transform(memory_.download<std::uint16_t>(), values.begin(), from_bf16);
      return values;
    } else {
      const std::vector<float> floats = memory_.download<float>();
      return {floats.begin(), floats.end()};
    }
  }

 private:
  View<T, Rank> view_;
  RealType type_;
  DeviceBytes memory_;
};

}  // namespace ocd::test
