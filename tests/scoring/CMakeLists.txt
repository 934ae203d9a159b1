target_sources(data_tests PRIVATE
  error_rate_test.cpp
  transcripts_test.cpp)
