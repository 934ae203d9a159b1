add_library(ocd_data OBJECT
  audio.cpp
  feature_cache.cpp
  feature_set.cpp
  features.cpp
  filterbank.cpp
  lines.cpp
  manifest.cpp
  normalisation.cpp
  text.cpp
  vocabulary.cpp
  ../common/files.cpp
  ../common/jobs.cpp)
ocd_configure_target(ocd_data)
add_subdirectory(corpora)

foreach(dependency IN ITEMS sndfile soxr utf8proc)
  string(TOUPPER OCD_${dependency} prefix)
  find_path(${prefix}_INCLUDE_DIR ${dependency}.h REQUIRED)
  find_library(${prefix}_LIBRARY ${dependency} REQUIRED)
  target_include_directories(ocd_data SYSTEM PRIVATE ${${prefix}_INCLUDE_DIR})
  target_link_libraries(ocd_data PUBLIC ${${prefix}_LIBRARY})
endforeach()
target_include_directories(ocd_data SYSTEM PRIVATE ${OCD_DNNL_INCLUDE_DIR})
target_link_libraries(ocd_data
  PUBLIC ${OCD_DNNL_LIBRARY} nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)
