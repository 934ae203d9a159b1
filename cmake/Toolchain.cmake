# Compilers and flags. Every target of the project goes through ocd_configure_target(), which sets
# private flags only, so nothing here reaches a program that links the libraries.

include(CheckLanguage)
include(CheckCXXSourceRuns)

check_language(CUDA)
include(CMakeDependentOption)
cmake_dependent_option(OCD_WITH_CUDA "Build the CUDA kernels" ON CMAKE_CUDA_COMPILER OFF)
option(OCD_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
option(OCD_UNITY_BUILD "Compile the command and the tests several files at a time" ON)
set(OCD_SANITIZERS "" CACHE STRING "Host sanitizers, such as address,undefined")

if(OCD_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 80 90)
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.1)  # The first with st.async.
    message(WARNING "ocd: the kernels need CUDA 12.1, and nvcc is ${CMAKE_CUDA_COMPILER_VERSION}")
    set(OCD_WITH_CUDA OFF)
  endif()
endif()

if(OCD_WITH_CUDA)
  # A parent project may have chosen cards that are too old, as nvcc's own default is.
  list(FILTER CMAKE_CUDA_ARCHITECTURES EXCLUDE REGEX "^[1-7][0-9](-.*)?$")
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80 90)
  endif()
  # CMake knows these only from 3.25.2 on.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  find_package(CUDAToolkit REQUIRED)
  string(TOUPPER "${CMAKE_CUDA_RUNTIME_LIBRARY}" runtime)
  if(runtime STREQUAL "SHARED")
    set(OCD_CUDA_RUNTIME CUDA::cudart)
  else()
    set(OCD_CUDA_RUNTIME CUDA::cudart_static)
  endif()
else()
  message(STATUS "ocd: building for the CPU alone")
endif()

if(NOT CMAKE_CROSSCOMPILING)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx2\"); }" OCD_HAVE_AVX2)
endif()
option(OCD_AVX2 "Vectorise the CPU back end with AVX2 and FMA" ${OCD_HAVE_AVX2})

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# For programs whose own speed does not matter, and whose files all include the same heavy headers.
function(ocd_build_quickly target)
  if(NOT CMAKE_UNITY_BUILD)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ${OCD_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 6)
  endif()
  target_compile_options(${target} PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
endfunction()

function(ocd_configure_target target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
    CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON
    POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${target} PRIVATE OCD_WITH_CUDA=$<BOOL:${OCD_WITH_CUDA}>)

  # The two math flags let loops with selects and square roots vectorise. They change no result.
  set(cxx -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-math-errno -fno-trapping-math)
  set(cuda -lineinfo --expt-relaxed-constexpr -Xptxas=-warn-spills)
  if(OCD_AVX2)
    list(APPEND cxx -mavx2 -mfma -mpopcnt)
  endif()
  if(OCD_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda -Werror=all-warnings)
  endif()
  if(OCD_SANITIZERS)
    list(APPEND cxx -fsanitize=${OCD_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${OCD_SANITIZERS})
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
endfunction()
