// The recurrent layer only borrows the caller's cuBLAS handle.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <ocd/recurrent.hpp>

#include "tests/kernels/recurrent_checks.hpp"
#include "tests/support/device_test.hpp"

namespace ocd::test {
namespace {

struct HandleState {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode{};
  cublasMath_t math_mode{};
};

HandleState state_of(cublasHandle_t handle) {
  HandleState state;
  EXPECT_EQ(cublasGetStream(handle, &state.stream), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasGetPointerMode(handle, &state.pointer_mode), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasGetMathMode(handle, &state.math_mode), CUBLAS_STATUS_SUCCESS);
  return state;
}

void set_state(cublasHandle_t handle, const HandleState& state) {
  EXPECT_EQ(cublasSetStream(handle, state.stream), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasSetPointerMode(handle, state.pointer_mode), CUBLAS_STATUS_SUCCESS);
  EXPECT_EQ(cublasSetMathMode(handle, state.math_mode), CUBLAS_STATUS_SUCCESS);
}

using CudaCublasHandleTest = DeviceTest;

// The widths are ones at which cuBLAS would take up the offer of TF32, and so miss fp32's
// tolerance.
TEST_F(CudaCublasHandleTest, IsLeftAsFoundAndDoesNotAffectResults) {
  cublasHandle_t handle = device().context().cublas();
  const HandleState original = state_of(handle);
  HandleState callers{.pointer_mode = CUBLAS_POINTER_MODE_DEVICE,
                      .math_mode = CUBLAS_TF32_TENSOR_OP_MATH};
  ASSERT_EQ(cudaStreamCreateWithFlags(&callers.stream, cudaStreamNonBlocking), cudaSuccess);
  set_state(handle, callers);

  for (const Precision each : {Precision::fp32, Precision::tf32, Precision::bf16}) {
    const RecurrentOptions options{.precision = each};
    const LayerProblem problem =
        ragged_problem(options, {.steps = 4, .batch = 8, .input = 64, .hidden = 32});
    check_layer(device(), options, problem, reference_results(problem));

    const HandleState found = state_of(handle);
    EXPECT_EQ(found.stream, callers.stream);
    EXPECT_EQ(found.pointer_mode, callers.pointer_mode);
    EXPECT_EQ(found.math_mode, callers.math_mode);
  }

  set_state(handle, original);
  EXPECT_EQ(cudaStreamDestroy(callers.stream), cudaSuccess);
}

TEST_F(CudaCublasHandleTest, IsRequired) {
  DeviceLayer layer(device(), {},
                    ragged_problem({}, {.steps = 2, .batch = 1, .input = 3, .hidden = 4}));
  const LayerArguments& call = layer.arguments();
  const Context without(device().context().stream());
  EXPECT_TRUE(refuses("cuBLAS", [&] {
    recurrent_forward(without, call.options, call.inputs, call.outputs, call.workspace);
  }));
}

}  // namespace
}  // namespace ocd::test
