// Dynamic shared memory that the host lays out. A kernel then finds each array by an offset among
// its parameters, which costs it no register.
#pragma once

#include <ocd/view.hpp>

#include "ops/math.hpp"

namespace ocd::cuda {

__device__ __forceinline__ uint4* shared_pool() {
  extern __shared__ uint4 pool[];
  return pool;
}

template <class T>
struct Shared {
  int offset = 0;  ///< In bytes.

  __device__ T* data() const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(shared_pool()) + offset);
  }
  __device__ T& operator[](int index) const { return data()[index]; }
};

class SharedLayout {
 public:
  template <class T>
  Shared<T> take(Index count) {
    const Shared<T> array{static_cast<int>(bytes_)};
    bytes_ += ops::round_up(count * Index{sizeof(T)}, sizeof(uint4));
    return array;
  }

  Index bytes() const { return bytes_; }

 private:
  Index bytes_ = 0;
};

/// Divides by a number that the host knows, in one multiplication. Exact while their product is
/// below 2^31.
class Divisor {
 public:
  Divisor() = default;
  Divisor(Index value)
      : value_(static_cast<int>(value)),
        inverse_(ops::ceil_div(Index{1} << 31, ops::max<Index>(value, 1))) {}

  OCD_HOST_DEVICE operator int() const { return value_; }

  struct Result {
    int quotient;
    int remainder;
  };

  __device__ Result divide(int number) const {
    const int quotient = static_cast<int>(__umulhi(2 * number, inverse_));
    return {quotient, number - quotient * value_};
  }

 private:
  int value_ = 1;
  unsigned inverse_ = 0;
};

}  // namespace ocd::cuda
