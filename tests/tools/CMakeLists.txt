# The other scripts here need a simulator, matplotlib or clang-tidy, so only CI runs them.
find_package(Python3 3.10 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME Command.FromRecordingsToAnErrorRate
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py
            $<TARGET_FILE:ocd_command>)
else()
  message(STATUS "ocd: no Python 3.10, so the test of the command is left out")
endif()
