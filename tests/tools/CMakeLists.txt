# step_counts.py needs a simulator, so CTest does not run it.
find_package(Python3 3.9 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME Command.FromRecordingsToAnErrorRate
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py
            $<TARGET_FILE:ocd_command>)
else()
  message(STATUS "ocd: no Python 3, so the test of the command is left out")
endif()
