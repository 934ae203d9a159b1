find_package(benchmark REQUIRED)

# What the kernels' benchmarks share: device memory, checks, timing and the body of main().
add_library(ocd_bench_harness STATIC device.cpp runner.cpp tensor.cu timing.cpp)
ocd_configure_target(ocd_bench_harness)
target_link_libraries(ocd_bench_harness
  PUBLIC ocd::kernels ${OCD_CUDA_RUNTIME}
  PRIVATE CUDA::cublas benchmark::benchmark)

add_executable(kernel_bench
  kernel_bench.cpp
  loss_cases.cpp
  ocd_layer.cpp
  oracle_cases.cpp
  oracle_problem.cpp
  recurrent_cases.cpp
  recurrent_data.cpp
  recurrent_problem.cpp
  recurrent_workloads.cpp)
ocd_configure_target(kernel_bench)
target_link_libraries(kernel_bench PRIVATE ocd_bench_harness)

find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(CUDNN_INCLUDE_DIR AND CUDNN_LIBRARY)
  target_sources(kernel_bench PRIVATE cudnn_call.cpp cudnn_cases.cpp cudnn_layer.cpp)
  target_compile_definitions(kernel_bench PRIVATE OCD_WITH_CUDNN=1)
  target_include_directories(kernel_bench SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(kernel_bench PRIVATE ${CUDNN_LIBRARY})
else()
  message(STATUS "ocd: no cuDNN, so the recurrent benchmarks have no peer")
endif()

add_executable(step_bench
  beam_trial.cpp
  decoder_trial.cpp
  lone_decoder.cpp
  model_trial.cpp
  step_bench.cpp
  step_trial.cpp
  workload.cpp)
ocd_configure_target(step_bench)
ocd_build_quickly(step_bench)
target_link_libraries(step_bench PRIVATE ocd::ocd benchmark::benchmark)
