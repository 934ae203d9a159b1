target_sources(model_tests PRIVATE
  batch_order_test.cpp
  model_file_test.cpp
  optimizer_test.cpp
  progress_test.cpp
  recipe_test.cpp
  trainer_test.cpp
  updater_test.cpp)
target_include_directories(model_tests SYSTEM PRIVATE ${OCD_SNDFILE_INCLUDE_DIR})
