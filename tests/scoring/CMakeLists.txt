target_sources(data_tests PRIVATE
  alignment_test.cpp
  error_rate_test.cpp
  report_test.cpp
  transcripts_test.cpp)
