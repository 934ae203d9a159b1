find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(nlohmann_json 3.9 REQUIRED)
# oneDNN's own package file asks for OpenCL's headers, which its sgemm does not need.
find_path(OCD_DNNL_INCLUDE_DIR dnnl.h REQUIRED)
find_library(OCD_DNNL_LIBRARY dnnl REQUIRED)

add_subdirectory(data)
