# tests/training adds its sources to this program.
ocd_add_test(model_tests
  SOURCES
    beam_search_test.cpp
    device_lesson.cpp
    frames_test.cpp
    fused_decoder_test.cpp
    layers_test.cpp
    learner_test.cpp
    presets_test.cpp
    problem.cpp
    random_test.cpp
    recogniser_test.cpp
  LIBRARIES ocd::ocd)
