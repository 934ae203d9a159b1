target_sources(ocd_data PRIVATE
  corpus.cpp
  fsdd.cpp
  output_folder.cpp
  ../kaldi_archive.cpp)
