find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3.9 REQUIRED)
# oneDNN's own package file asks for OpenCL's headers, which its sgemm does not need.
find_path(OCD_DNNL_INCLUDE_DIR dnnl.h REQUIRED)
find_library(OCD_DNNL_LIBRARY dnnl REQUIRED)

add_subdirectory(data)

add_library(ocd_device OBJECT device/cpu_backend.cpp device/device.cpp device/operations.cpp)
ocd_configure_target(ocd_device)
target_include_directories(ocd_device SYSTEM PRIVATE ${OCD_DNNL_INCLUDE_DIR})
target_link_libraries(ocd_device PUBLIC OpenMP::OpenMP_CXX ${OCD_DNNL_LIBRARY})
if(OCD_WITH_CUDA)
  target_sources(ocd_device PRIVATE device/gpu.cpp)
  target_link_libraries(ocd_device PUBLIC ocd::kernels)
endif()
