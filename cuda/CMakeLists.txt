add_library(ocd_kernels STATIC
  backend.cpp
  context.cu
  loss.cu
  oracle.cu
  recurrent.cu
  recurrent_backward.cu
  recurrent_forward.cu)
add_library(ocd::kernels ALIAS ocd_kernels)
ocd_configure_target(ocd_kernels)
target_include_directories(ocd_kernels PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(ocd_kernels INTERFACE cxx_std_17)
target_link_libraries(ocd_kernels PUBLIC ${OCD_CUDA_RUNTIME} CUDA::cublas)
