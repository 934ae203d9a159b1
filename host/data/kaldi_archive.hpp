// Matrices in Kaldi's archives: text, binary (FM, DM) and compressed (CM, CM2, CM3).
//
// A location is what follows the id in a feats.scp: "path", "path:offset", "path:offset[rows]" or
// "path:offset[rows,columns]". A range is "first:last", which includes both, or ":" for all. It may
// overshoot by up to 3, as rows may in Kaldi, and then stops at the edge.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace ocd {

struct KaldiMatrix {
  std::int64_t rows;
  std::int64_t columns;
  std::vector<float> values;  ///< Row by row.
};

struct KaldiShape {
  std::int64_t rows;
  std::int64_t columns;
};

/// Throws InputError if there is no whole matrix at `location`, or a value is not finite.
KaldiMatrix read_kaldi_matrix(const std::string& location);

/// Checks that the whole matrix is there, without reading the values of a binary one.
KaldiShape read_kaldi_shape(const std::string& location);

/// The file that `location` lies in: its start, up to any offset or range.
std::filesystem::path kaldi_archive_path(const std::string& location);

}  // namespace ocd
