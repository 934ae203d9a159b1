#include "cuda/backend.hpp"

#include "cuda/check.hpp"
#include "ops/checks.hpp"

namespace ocd::cuda {
namespace {

/// Sets the caller's handle up for our GEMMs, and puts it back as it was.
class BorrowedHandle {
 public:
  explicit BorrowedHandle(const Context& context) : handle_(context.cublas()) {
    ops::require(handle_ != nullptr, "context: expected a cuBLAS handle, found none");
    check(cublasGetStream(handle_, &stream_), "reading the handle's stream");
    check(cublasGetPointerMode(handle_, &pointer_mode_), "reading the handle's pointer mode");
    check(cublasGetMathMode(handle_, &math_mode_), "reading the handle's math mode");
    // Setting a stream, even the same one, makes cuBLAS drop a workspace that the caller gave it.
    moved_ = stream_ != context.stream();
    if (moved_) {
      check(cublasSetStream(handle_, context.stream()), "setting the stream");
    }
    cublasSetPointerMode(handle_, CUBLAS_POINTER_MODE_HOST);
    cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }

  ~BorrowedHandle() {
    cublasSetMathMode(handle_, math_mode_);
    cublasSetPointerMode(handle_, pointer_mode_);
    if (moved_) {
      cublasSetStream(handle_, stream_);
    }
  }

  BorrowedHandle(const BorrowedHandle&) = delete;
  BorrowedHandle& operator=(const BorrowedHandle&) = delete;

  cublasHandle_t get() const { return handle_; }

 private:
  cublasHandle_t handle_;
  cudaStream_t stream_ = nullptr;
  cublasPointerMode_t pointer_mode_ = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode_ = CUBLAS_DEFAULT_MATH;
  bool moved_ = false;
};

cudaDataType data_type(RealType type) {
  return type == RealType::bf16 ? CUDA_R_16BF : CUDA_R_32F;
}

cublasOperation_t operation(const ops::Matrices<const Real>& operand) {
  return operand.is_transposed() ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

void Backend::gemm(const ops::Gemm& gemm) const {
  const auto& [product, left, right, accumulate] = gemm;
  const BorrowedHandle handle(context_);
  const cudaDataType operands = data_type(left.data.type());
  const cublasComputeType_t compute = operands == CUDA_R_32F && precision_ != Precision::fp32
                                          ? CUBLAS_COMPUTE_32F_FAST_TF32
                                          : CUBLAS_COMPUTE_32F;
  const float one = 1;
  const float kept = accumulate ? 1 : 0;
  // cuBLAS is column-major, so it sees our matrices transposed: product' = right' * left'.
  check(cublasGemmStridedBatchedEx_64(
            handle.get(), operation(right), operation(left), product.shape[2], product.shape[1],
            left.shape[2], &one, right.data.address(), operands, right.leading_dimension(),
            right.strides[0], left.data.address(), operands, left.leading_dimension(),
            left.strides[0], &kept, product.data.address(), data_type(product.data.type()),
            product.leading_dimension(), product.strides[0], product.shape[0], compute,
            CUBLAS_GEMM_DEFAULT),
        "multiplying matrices");
}

void Backend::clear(Bytes bytes) const {
  if (bytes.size > 0) {
    check(cudaMemsetAsync(bytes.data, 0, bytes.size, context_.stream()), "clearing memory");
  }
}

}  // namespace ocd::cuda
