# tests/corpora and tests/scoring add their sources to this program.
ocd_add_test(data_tests
  SOURCES
    audio_test.cpp
    common_test.cpp
    feature_cache_test.cpp
    features_test.cpp
    manifest_test.cpp
    normalisation_test.cpp
    subwords_test.cpp
    text_test.cpp
  LIBRARIES ocd_data)
target_include_directories(data_tests SYSTEM PRIVATE ${OCD_SNDFILE_INCLUDE_DIR})

# Built on request, for tests/parity/filterbank.py.
add_executable(filterbank_driver EXCLUDE_FROM_ALL ../parity/filterbank_driver.cpp)
ocd_configure_target(filterbank_driver)
target_link_libraries(filterbank_driver PRIVATE ocd_data)
