find_package(GTest REQUIRED)

# ocd_add_test(NAME SOURCES ... LIBRARIES ...) builds bin/NAME and gives it to CTest.
function(ocd_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${test_SOURCES})
  ocd_configure_target(${name})
  ocd_build_quickly(${name})
  target_link_libraries(${name} PRIVATE ${test_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST)
endfunction()
include(GoogleTest)

add_subdirectory(data)
add_subdirectory(kernels)
add_subdirectory(models)
add_subdirectory(parity)
add_subdirectory(tools)
add_subdirectory(training)
