// Non-owning views of arrays. Every operation takes its tensors as views, and checks their shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#ifdef __CUDACC__
#define OCD_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define OCD_HOST_DEVICE inline
#endif

struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace ocd {

using Index = std::int64_t;

/// The element type of a tensor that may hold either `float` or `__nv_bfloat16`.
struct Real;

enum class RealType : std::uint8_t { fp32, bf16 };

OCD_HOST_DEVICE constexpr Index size_of(RealType type) {
  return type == RealType::bf16 ? 2 : 4;
}

/// A `float*` or `__nv_bfloat16*` that remembers which it is. `T` is `Real` or `const Real`.
/// Host code may offset either kind, but only device code may dereference a bf16 one.
template <class T>
class RealPointer {
  template <class U>
  using Like = std::conditional_t<std::is_const_v<T>, const U, U>;

 public:
  /// Reads and writes one element as a float.
  struct Reference {
    Like<void>* base;
    Index index;
    RealType type;

    OCD_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
      if (type == RealType::bf16) {
        return __uint_as_float(std::uint32_t{static_cast<Like<std::uint16_t>*>(base)[index]} << 16);
      }
#endif
      return static_cast<Like<float>*>(base)[index];
    }

    // NOLINTNEXTLINE(misc-unconventional-assign-operator): a proxy assigns through itself.
    OCD_HOST_DEVICE void operator=(float value) const {
#ifdef __CUDA_ARCH__
      if (type == RealType::bf16) {
        asm("cvt.rn.bf16.f32 %0, %1;"
            : "=h"(static_cast<std::uint16_t*>(base)[index])
            : "f"(value));
        return;
      }
#endif
      static_cast<float*>(base)[index] = value;
    }

    void operator=(const Reference&) const = delete;
  };

  RealPointer() = default;
  OCD_HOST_DEVICE RealPointer(Like<void>* address, RealType type)
      : address_(address), type_(type) {}
  OCD_HOST_DEVICE RealPointer(Like<float>* address) : address_(address) {}
  OCD_HOST_DEVICE RealPointer(Like<__nv_bfloat16>* address)
      : address_(address), type_(RealType::bf16) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  OCD_HOST_DEVICE RealPointer(RealPointer<U> other)
      : address_(other.address()), type_(other.type()) {}

  OCD_HOST_DEVICE Like<void>* address() const { return address_; }
  OCD_HOST_DEVICE RealType type() const { return type_; }
  OCD_HOST_DEVICE explicit operator bool() const { return address_ != nullptr; }
  OCD_HOST_DEVICE Reference operator[](Index index) const { return {address_, index, type_}; }
  OCD_HOST_DEVICE RealPointer operator+(Index offset) const {
    return {static_cast<Like<char>*>(address_) + offset * size_of(type_), type_};
  }

 private:
  Like<void>* address_ = nullptr;
  RealType type_ = RealType::fp32;
};

template <class T>
using Pointer =
    std::conditional_t<std::is_same_v<std::remove_const_t<T>, Real>, RealPointer<T>, T*>;

/// `Rank` axes of `T`, outermost first, with strides in elements. A default view is absent, which
/// is how an optional argument is left out.
///
///     ocd::View<const ocd::Real, 3> logits(device_pointer, {steps, batch, vocabulary});
template <class T, int Rank>
struct View {
  Pointer<T> data{};
  Index shape[Rank]{};
  Index strides[Rank]{};

  View() = default;

  /// A dense, row-major array.
  OCD_HOST_DEVICE View(Pointer<T> first, const Index (&extents)[Rank]) : data(first) {
    Index stride = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      shape[axis] = extents[axis];
      strides[axis] = stride;
      stride *= extents[axis];
    }
  }

  OCD_HOST_DEVICE View(Pointer<T> first, const Index (&extents)[Rank], const Index (&steps)[Rank])
      : data(first) {
    for (int axis = 0; axis < Rank; ++axis) {
      shape[axis] = extents[axis];
      strides[axis] = steps[axis];
    }
  }

  /// Adds const, or turns a view of `float` or `__nv_bfloat16` into one of `Real`.
  template <class U, class = std::enable_if_t<std::is_convertible_v<Pointer<U>, Pointer<T>>>>
  OCD_HOST_DEVICE View(const View<U, Rank>& other) : View(other.data, other.shape, other.strides) {}

  OCD_HOST_DEVICE explicit operator bool() const { return static_cast<bool>(data); }

  OCD_HOST_DEVICE Index size() const {
    Index product = 1;
    for (const Index extent : shape) {
      product *= extent;
    }
    return product;
  }

  /// Fixes the first axis: a view of one rank less, or the element itself.
  OCD_HOST_DEVICE decltype(auto) operator[](Index index) const {
    if constexpr (Rank == 1) {
      return data[index * strides[0]];
    } else {
      View<T, Rank - 1> inner;
      inner.data = data + index * strides[0];
      for (int axis = 1; axis < Rank; ++axis) {
        inner.shape[axis - 1] = shape[axis];
        inner.strides[axis - 1] = strides[axis];
      }
      return inner;
    }
  }

  /// Keeps `count` entries of an axis, from `first`. An absent view stays absent.
  OCD_HOST_DEVICE View slice(int axis, Index first, Index count) const {
    View part = *this;
    if (data) {
      part.data = data + first * strides[axis];
      part.shape[axis] = count;
    }
    return part;
  }

  /// Swaps two axes, by default the first two: batch-major to time-major and back.
  OCD_HOST_DEVICE View transposed(int one = 0, int other = 1) const {
    View swapped = *this;
    swapped.shape[one] = shape[other];
    swapped.shape[other] = shape[one];
    swapped.strides[one] = strides[other];
    swapped.strides[other] = strides[one];
    return swapped;
  }
};

/// Raw device memory that the caller lends to an operation, aligned to 256 bytes as `cudaMalloc`'s
/// is.
struct Bytes {
  void* data = nullptr;
  std::size_t size = 0;
};

}  // namespace ocd
