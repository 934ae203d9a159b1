target_sources(data_tests PRIVATE
  fsdd_test.cpp)
