target_sources(ocd_data PRIVATE
  an4.cpp
  commonvoice.cpp
  corpus.cpp
  fsdd.cpp
  kaldi.cpp
  kaldi_directory.cpp
  librispeech.cpp
  output_folder.cpp
  source_folder.cpp
  splits.cpp
  write_corpus.cpp)
