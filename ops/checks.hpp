// Checks of arguments. An error names the argument, what was expected and what was found.
#pragma once

#include <ocd/view.hpp>

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "ops/message.hpp"

namespace ocd::ops {

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) {
    throw std::invalid_argument(message(parts...));
  }
}

inline std::string describe(std::span<const Index> extents) {
  std::string text;
  for (const Index extent : extents) {
    text += (text.empty() ? "" : ", ") + std::to_string(extent);
  }
  return "[" + text + "]";
}

inline const char* describe(RealType type) {
  return type == RealType::bf16 ? "bf16" : "float";
}

/// An array with no elements may have a null pointer.
template <class T, int Rank>
void require_shape(const char* name, const View<T, Rank>& view,
                   const std::type_identity_t<Index[Rank]>& shape) {
  if (!std::ranges::equal(view.shape, shape) || std::ranges::min(shape) < 0) {
    require(false, name, ": expected shape ", describe(shape), ", found ", describe(view.shape));
  }
  require(view || view.size() == 0, name, ": expected data, found a null pointer");
}

template <class T, int Rank>
void require_shape_if_given(const char* name, const View<T, Rank>& view,
                            const std::type_identity_t<Index[Rank]>& shape) {
  if (view) {
    require_shape(name, view, shape);
  }
}

template <class T, int Rank>
void require_dense_rows(const char* name, const View<T, Rank>& view) {
  require(view.shape[Rank - 1] <= 1 || view.strides[Rank - 1] == 1, name,
          ": expected a last stride of 1, found ", view.strides[Rank - 1]);
}

template <class T, int Rank>
void require_dense(const char* name, const View<T, Rank>& view,
                   const std::type_identity_t<Index[Rank]>& shape) {
  require_shape(name, view, shape);
  const View<T, Rank> dense(view.data, shape);
  for (int axis = 0; axis < Rank; ++axis) {
    if (view.size() > 0 && shape[axis] > 1 && view.strides[axis] != dense.strides[axis]) {
      require(false, name, ": expected dense strides ", describe(dense.strides), ", found ",
              describe(view.strides));
    }
  }
}

template <class T, int Rank>
void require_type(const char* name, const View<T, Rank>& view, RealType type) {
  require(!view || view.data.type() == type, name, ": expected ", describe(type),
          " elements, found ", describe(view.data.type()));
}

}  // namespace ocd::ops
