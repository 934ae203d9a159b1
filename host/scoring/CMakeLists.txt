target_sources(ocd_data PRIVATE
  alignment.cpp
  bootstrap.cpp
  error_rate.cpp
  report.cpp
  transcripts.cpp
  trn.cpp)
