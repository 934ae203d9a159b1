target_sources(data_tests PRIVATE
  corpora_test.cpp
  fsdd_test.cpp
  kaldi_test.cpp)
