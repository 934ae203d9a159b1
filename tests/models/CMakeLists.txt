# tests/training adds its sources to this program.
ocd_add_test(model_tests
  SOURCES
    device_lesson.cpp
    fused_decoder_test.cpp
    learner_test.cpp
    problem.cpp
    random_test.cpp
    recogniser_test.cpp
  LIBRARIES ocd::ocd)
