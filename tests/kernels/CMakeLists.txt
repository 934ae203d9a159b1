ocd_add_test(kernel_tests
  SOURCES
    loss_examples_test.cpp
    loss_test.cpp
    oracle_examples_test.cpp
    oracle_step_test.cpp
    oracle_test.cpp
    recurrent_errors_test.cpp
    recurrent_persistent_test.cpp
    recurrent_test.cpp
    reference_test.cpp
  LIBRARIES ocd_device)
if(OCD_WITH_CUDA)
  target_sources(kernel_tests PRIVATE recurrent_cublas_test.cpp)
endif()

# Each public header compiles alone, as C++17, with nothing of CUDA's on the include path.
add_library(public_headers_check OBJECT)
set_target_properties(public_headers_check PROPERTIES
  CXX_STANDARD 17 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF)
target_include_directories(public_headers_check PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(public_headers_check PRIVATE -Wall -Wextra -pedantic-errors)

file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
     ${PROJECT_SOURCE_DIR}/include/ocd/*.hpp)
foreach(header IN LISTS headers)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  target_sources(public_headers_check PRIVATE ${source})
endforeach()
