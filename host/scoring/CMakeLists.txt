target_sources(ocd_data PRIVATE
  error_rate.cpp
  transcripts.cpp)
