find_package(CLI11 2 REQUIRED)

add_executable(ocd_command
  ocd/compare.cpp
  ocd/decode.cpp
  ocd/main.cpp
  ocd/oracle.cpp
  ocd/prepare.cpp
  ocd/score.cpp
  ocd/train.cpp)
set_target_properties(ocd_command PROPERTIES OUTPUT_NAME ocd)
ocd_configure_target(ocd_command)
target_compile_definitions(ocd_command PRIVATE OCD_VERSION="${PROJECT_VERSION}")
ocd_build_quickly(ocd_command)
target_link_libraries(ocd_command PRIVATE ocd::ocd CLI11::CLI11)
