#include "host/device/cpu_backend.hpp"

#include <dnnl.h>

#include <cstring>
#include <stdexcept>

#include "ops/message.hpp"

namespace ocd::cpu {

void Backend::gemm(const ops::Gemm& gemm) {
  const auto& [product, left, right, accumulate] = gemm;
  for (Index i = 0; i < product.shape[0]; ++i) {
    const dnnl_status_t status = dnnl_sgemm(
        left.is_transposed() ? 'T' : 'N', right.is_transposed() ? 'T' : 'N', product.shape[1],
        product.shape[2], left.shape[2], 1, static_cast<const float*>(left[i].data.address()),
        left.leading_dimension(), static_cast<const float*>(right[i].data.address()),
        right.leading_dimension(), accumulate ? 1 : 0,
        static_cast<float*>(product[i].data.address()), product.leading_dimension());
    if (status != dnnl_success) {
      throw std::runtime_error(message("oneDNN failed to multiply matrices: status ", status));
    }
  }
}

void Backend::clear(Bytes bytes) {
  if (bytes.size > 0) {
    std::memset(bytes.data, 0, bytes.size);
  }
}

Index Backend::longest(const View<const std::int32_t, 1>& lengths, Index padded) {
  Index longest = 0;
  for (Index i = 0; i < lengths.shape[0]; ++i) {
    longest = std::max<Index>(longest, ops::length_of(lengths, i, padded));
  }
  return longest;
}

}  // namespace ocd::cpu
