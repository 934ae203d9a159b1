// Cuts arrays out of one block of memory.
#pragma once

#include <ocd/view.hpp>

#include <cstddef>
#include <stdexcept>

#include "ops/math.hpp"
#include "ops/message.hpp"

namespace ocd::ops {

/// One routine both sizes and carves a block: run it on a default arena and read `used()`, then run
/// it again on the memory.
class Arena {
 public:
  Arena() = default;
  Arena(Bytes memory, const char* name) : memory_(memory), name_(name) {}

  Bytes take_bytes(std::size_t size) {
    void* const start = memory_.data ? static_cast<char*>(memory_.data) + used_ : nullptr;
    used_ += round_up(static_cast<Index>(size), kAlignment);
    return {start, size};
  }

  template <class T, int Rank>
  View<T, Rank> take(const Index (&shape)[Rank]) {
    View<T, Rank> view(nullptr, shape);
    view.data = static_cast<T*>(take_bytes(view.size() * sizeof(T)).data);
    return view;
  }

  template <int Rank>
  View<Real, Rank> take(RealType type, const Index (&shape)[Rank]) {
    View<Real, Rank> view({}, shape);
    view.data = {take_bytes(view.size() * size_of(type)).data, type};
    return view;
  }

  std::size_t used() const { return used_; }

  /// Throws unless everything taken so far lies in the memory.
  void check() const {
    const std::size_t size = memory_.data ? memory_.size : 0;
    if (used_ > size) {
      throw std::invalid_argument(message(name_, ": expected ", used_, " bytes, found ", size));
    }
  }

 private:
  static constexpr Index kAlignment = 256;

  Bytes memory_;
  const char* name_ = "";
  std::size_t used_ = 0;
};

/// The memory that `Block(arena, arguments...)` takes.
template <class Block, class... Arguments>
std::size_t bytes_for(const Arguments&... arguments) {
  Arena arena;
  [[maybe_unused]] const Block block(arena, arguments...);
  return arena.used();
}

}  // namespace ocd::ops
