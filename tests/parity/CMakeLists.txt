# Built on request, for parity.py. CTest does not run it, since that needs PyTorch.
find_package(nlohmann_json 3.9 REQUIRED)
add_executable(parity_driver EXCLUDE_FROM_ALL driver.cpp)
ocd_configure_target(parity_driver)
target_compile_options(parity_driver PRIVATE -O1)
target_link_libraries(parity_driver PRIVATE ocd_device nlohmann_json::nlohmann_json)
