// Floating-point arrays that are drawn, rearranged and compared on the device, since doing so on
// the host would take longer than the benchmarks themselves.
#pragma once

#include <cstdint>
#include <vector>

#include "bench/device.hpp"

namespace ocd::bench {

enum class Format : std::uint8_t { fp32, bf16, fp16 };

const char* name_of(Format format);

OCD_HOST_DEVICE constexpr Index size_of(Format format) {
  return format == Format::fp32 ? 4 : 2;
}

/// Rows of a matrix in device memory.
struct Rows {
  void* first = nullptr;
  Format format = Format::fp32;
  Index stride = 0;
  /// Optional, on the device: where each row is stored, or -1 for one that is left out.
  const std::int32_t* places = nullptr;
};

/// Adds `count` rows of `width` elements to as many others, which may have another format.
void add_rows(const Rows& to, const Rows& from, Index count, Index width);

class Tensor {
 public:
  Tensor() = default;

  /// Zeros.
  Tensor(Format format, Index size)
      : format_(format), size_(size), buffer_(size * size_of(format)) {}

  /// Uniform in [-bound, bound], and rounded to bf16 so that every format holds the same numbers.
  static Tensor random(Format format, Index size, float bound, std::uint64_t seed);

  Format format() const { return format_; }
  Index size() const { return size_; }
  const Buffer& buffer() const { return buffer_; }

  /// For a view of fp32 or bf16 elements.
  RealPointer<Real> real() const {
    return {buffer_.data(), format_ == Format::bf16 ? RealType::bf16 : RealType::fp32};
  }

  Rows rows(Index first, Index stride, const std::int32_t* places = nullptr) const {
    return {buffer_.data<char>() + first * size_of(format_), format_, stride, places};
  }

  Tensor converted(Format format) const;

  std::vector<double> download(Index first, Index count) const;
  std::vector<double> download() const { return download(0, size_); }

 private:
  Format format_ = Format::fp32;
  Index size_ = 0;
  Buffer buffer_;
};

/// |actual - expected| / |expected| in the Euclidean norm. NaN if either holds one.
double relative_error(const Tensor& actual, const Tensor& expected);

}  // namespace ocd::bench
