add_library(ocd_data OBJECT
  audio.cpp
  feature_cache.cpp
  feature_set.cpp
  features.cpp
  filterbank.cpp
  kaldi_archive.cpp
  lines.cpp
  manifest.cpp
  normalisation.cpp
  subwords.cpp
  text.cpp
  vocabulary.cpp
  ../common/files.cpp
  ../common/jobs.cpp
  ../common/shell.cpp)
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

option(OCD_USE_SENTENCEPIECE "Support subwords, if SentencePiece is installed" ON)
find_path(OCD_SENTENCEPIECE_INCLUDE_DIR sentencepiece_trainer.h)
find_library(OCD_SENTENCEPIECE_LIBRARY sentencepiece)
find_library(OCD_SENTENCEPIECE_TRAIN_LIBRARY sentencepiece_train)
if(OCD_USE_SENTENCEPIECE AND OCD_SENTENCEPIECE_INCLUDE_DIR AND OCD_SENTENCEPIECE_LIBRARY
   AND OCD_SENTENCEPIECE_TRAIN_LIBRARY)
  target_compile_definitions(ocd_data PUBLIC OCD_WITH_SENTENCEPIECE=1)
  target_include_directories(ocd_data SYSTEM PUBLIC ${OCD_SENTENCEPIECE_INCLUDE_DIR})
  target_link_libraries(ocd_data
    PUBLIC ${OCD_SENTENCEPIECE_TRAIN_LIBRARY} ${OCD_SENTENCEPIECE_LIBRARY})
else()
  message(STATUS "ocd: building without SentencePiece, so with no subwords")
  target_compile_definitions(ocd_data PUBLIC OCD_WITH_SENTENCEPIECE=0)
endif()
