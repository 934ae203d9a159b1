cmake_minimum_required(VERSION 3.22)
project(ocd VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Optimal Completion Distillation on hand-written CUDA kernels")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Toolchain.cmake)

option(OCD_BUILD_TRAINER "Build ocd::ocd and the command, not only the kernels" ${PROJECT_IS_TOP_LEVEL})
option(OCD_BUILD_BENCHMARKS "Build the benchmarks" OFF)

if(OCD_WITH_CUDA)
  add_subdirectory(cuda)
endif()
if(NOT OCD_BUILD_TRAINER)
  return()
endif()

add_subdirectory(host)
add_subdirectory(tools)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
endif()
if(PROJECT_IS_TOP_LEVEL AND BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(OCD_BUILD_BENCHMARKS AND OCD_WITH_CUDA)
  add_subdirectory(bench)
endif()
