#include "host/data/kaldi_archive.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <limits>
#include <sstream>
#include <string_view>
#include <system_error>
#include <type_traits>

#include "host/common/numbers.hpp"
#include "host/common/origin.hpp"

namespace ocd {
namespace {

static_assert(std::endian::native == std::endian::little, "archives are read as they lie");

constexpr std::int64_t kMaxRangeOvershoot = 3;

struct Location {
  std::string_view path;
  std::string_view offset = "0";
  std::string_view rows = ":";
  std::string_view columns = ":";
};

Location parse_location(std::string_view text) {
  Location location;
  if (const std::size_t open = text.rfind('['); text.ends_with(']') && open < text.size()) {
    const std::string_view ranges = text.substr(open + 1, text.size() - open - 2);
    location.rows = ranges.substr(0, ranges.find(','));
    if (location.rows.size() < ranges.size()) {
      location.columns = ranges.substr(location.rows.size() + 1);
    }
    text = text.substr(0, open);
  }
  if (const std::size_t colon = text.find_last_not_of("0123456789");
      colon != std::string_view::npos && colon + 1 < text.size() && text[colon] == ':') {
    location.offset = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  location.path = text;
  return location;
}

struct Range {
  std::int64_t first = 0;
  std::int64_t size = 0;
};

Range parse_range(std::string_view text, std::int64_t extent, std::string_view unit) {
  if (text == ":") {
    return {0, extent};
  }
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) {
    throw InputError("expected a range such as 0:9, but found \"", text, '"');
  }
  const auto first = parse_number<std::int64_t>(text.substr(0, colon), "the start of a range");
  const auto last = parse_number<std::int64_t>(text.substr(colon + 1), "the end of a range");
  if (first < 0 || first > last || first >= extent || last >= extent + kMaxRangeOvershoot) {
    throw InputError("the range ", text, " does not fit the matrix's ", extent, ' ', unit);
  }
  return {first, std::min(last + 1, extent) - first};
}

/// CM codes each column in bytes, on three straight lines between these quantiles: 0, 1/4, 3/4, 1.
using Quantiles = std::array<float, 4>;

float between_quantiles(const Quantiles& quantiles, int code) {
  constexpr std::array kCodes{0, 64, 192, 255};
  const int piece = static_cast<int>(code > kCodes[1]) + static_cast<int>(code > kCodes[2]);
  const float share = static_cast<float>(code - kCodes[piece]) /
                      static_cast<float>(kCodes[piece + 1] - kCodes[piece]);
  return quantiles[piece] + (quantiles[piece + 1] - quantiles[piece]) * share;
}

/// Reads a matrix's header when it is made, and of its values only the rows that are asked for.
class MatrixReader {
 public:
  explicit MatrixReader(const Location& location) {
    open(location);
    if (file_.peek() == '\0') {
      read_binary_header();
    } else {
      read_text();
    }
    rows_ = parse_range(location.rows, stored_.rows, "rows");
    columns_ = parse_range(location.columns, stored_.columns, "columns");
  }

  KaldiShape shape() const { return {rows_.size, columns_.size}; }

  KaldiMatrix read_matrix() {
    KaldiMatrix matrix{rows_.size, columns_.size, (this->*read_values_)()};
    if (!std::ranges::all_of(matrix.values, [](float value) { return std::isfinite(value); })) {
      throw InputError("the matrix holds a value that is not finite");
    }
    return matrix;
  }

 private:
  using ValueReader = std::vector<float> (MatrixReader::*)();

  struct Encoding {
    std::string_view token;
    std::int64_t value_bytes;
    std::int64_t column_header_bytes;
    ValueReader read_values;
  };

  void open(const Location& location) {
    std::error_code error;
    file_size_ = static_cast<std::int64_t>(std::filesystem::file_size(location.path, error));
    if (error) {
      throw InputError(error.message());
    }
    const auto offset = parse_number<std::int64_t>(location.offset, "an offset in bytes");
    if (offset >= file_size_) {
      throw InputError("the file ends at byte ", file_size_);
    }
    file_.open(std::string(location.path), std::ios::binary);
    if (!file_.seekg(offset)) {
      throw InputError(std::generic_category().message(errno));
    }
  }

  template <class Value>
  std::vector<Value> read_array(std::int64_t count) {
    std::vector<Value> values(count);
    if (!file_.read(reinterpret_cast<char*>(values.data()), count * sizeof(Value))) {
      throw InputError("the file ends inside the matrix");
    }
    return values;
  }

  std::int32_t read_extent(bool has_size_byte) {
    if (has_size_byte && read_array<char>(1)[0] != sizeof(std::int32_t)) {
      throw InputError("the matrix's header is damaged");
    }
    return read_array<std::int32_t>(1)[0];
  }

  Encoding read_encoding() {
    const std::array encodings{
        Encoding{"BFM", 4, 0, &MatrixReader::read_rows<float>},
        Encoding{"BDM", 8, 0, &MatrixReader::read_rows<double>},
        Encoding{"BCM", 1, 8, &MatrixReader::read_columns},
        Encoding{"BCM2", 2, 0, &MatrixReader::read_rows<std::uint16_t>},
        Encoding{"BCM3", 1, 0, &MatrixReader::read_rows<std::uint8_t>},
    };
    std::string token;
    (file_.ignore() >> std::setw(5) >> token).ignore();
    const auto* encoding = std::ranges::find(encodings, token, &Encoding::token);
    if (encoding == encodings.end()) {
      throw InputError("expected a binary matrix of type FM, DM, CM, CM2 or CM3 there");
    }
    return *encoding;
  }

  void read_binary_header() {
    const Encoding encoding = read_encoding();
    const bool is_compressed = encoding.token.starts_with("BCM");
    if (is_compressed) {
      minimum_ = read_array<float>(1)[0];
      span_ = read_array<float>(1)[0];
    }
    stored_.rows = read_extent(!is_compressed);
    stored_.columns = read_extent(!is_compressed);
    start_ = file_.tellg();
    read_values_ = encoding.read_values;

    const std::int64_t left = file_size_ - start_;
    const std::int64_t column_bytes =
        encoding.column_header_bytes + stored_.rows * encoding.value_bytes;
    if (stored_.rows < 0 || stored_.columns < 0 || (stored_.rows == 0) != (stored_.columns == 0) ||
        (stored_.columns > 0 && column_bytes > left / stored_.columns)) {
      throw InputError("the header gives ", stored_.rows, " rows and ", stored_.columns,
                       " columns, with ", left, " bytes left; the file is damaged or cut short");
    }
  }

  void read_text() {
    if ((file_ >> std::ws).get() != '[') {
      throw InputError("no matrix starts there; the offset must point just past the matrix's id");
    }
    std::string body;
    if (std::getline(file_, body, ']').eof()) {
      throw InputError("the file ends inside the matrix");
    }
    std::istringstream lines(body);
    for (std::string line; std::getline(lines, line);) {
      add_text_row(line);
    }
    read_values_ = &MatrixReader::cut_text;
  }

  void add_text_row(const std::string& line) {
    std::istringstream words(line);
    std::int64_t columns = 0;
    for (std::string word; words >> word; ++columns) {
      text_values_.push_back(static_cast<float>(parse_number<double>(word, "a number")));
    }
    if (columns == 0) {
      return;
    }
    if (stored_.rows > 0 && columns != stored_.columns) {
      throw InputError("row ", stored_.rows, " has ", columns,
                       " columns, but those before it have ", stored_.columns);
    }
    stored_ = {stored_.rows + 1, columns};
  }

  template <class Value>
  float to_float(Value value) const {
    if constexpr (std::is_integral_v<Value>) {
      return minimum_ + span_ / std::numeric_limits<Value>::max() * value;
    } else {
      return static_cast<float>(value);
    }
  }

  /// `rows` points at the first row that is wanted.
  template <class Value>
  std::vector<float> cut_columns(const Value* rows) const {
    std::vector<float> values(rows_.size * columns_.size);
    for (std::int64_t i = 0; i < rows_.size; ++i) {
      const Value* row = rows + i * stored_.columns + columns_.first;
      std::transform(row, row + columns_.size, values.begin() + i * columns_.size,
                     [&](Value value) { return to_float(value); });
    }
    return values;
  }

  std::vector<float> cut_text() {
    return cut_columns(text_values_.data() + rows_.first * stored_.columns);
  }

  template <class Value>
  std::vector<float> read_rows() {
    file_.seekg(start_ + rows_.first * stored_.columns * std::int64_t{sizeof(Value)});
    return cut_columns(read_array<Value>(rows_.size * stored_.columns).data());
  }

  std::vector<float> read_columns() {
    const auto headers = read_array<std::array<std::uint16_t, 4>>(stored_.columns);
    const std::int64_t codes_start = file_.tellg();
    std::vector<float> values(rows_.size * columns_.size);
    for (std::int64_t j = 0; j < columns_.size; ++j) {
      const std::int64_t column = columns_.first + j;
      Quantiles quantiles;
      std::ranges::transform(headers[column], quantiles.begin(),
                             [&](std::uint16_t code) { return to_float(code); });
      file_.seekg(codes_start + column * stored_.rows + rows_.first);
      const auto codes = read_array<std::uint8_t>(rows_.size);
      for (std::int64_t i = 0; i < rows_.size; ++i) {
        values[i * columns_.size + j] = between_quantiles(quantiles, codes[i]);
      }
    }
    return values;
  }

  std::ifstream file_;
  std::int64_t file_size_ = 0;
  std::int64_t start_ = 0;  ///< The byte after a binary header.
  KaldiShape stored_{};
  Range rows_;
  Range columns_;
  float minimum_ = 0;  ///< A compressed matrix's integers run from here to `span_` above.
  float span_ = 0;
  std::vector<float> text_values_;
  ValueReader read_values_ = nullptr;
};

template <class Action>
auto with_reader(const std::string& location, const Action& action) {
  return with_origin("cannot read the Kaldi matrix " + location, [&] {
    MatrixReader reader(parse_location(location));
    return action(reader);
  });
}

}  // namespace

KaldiMatrix read_kaldi_matrix(const std::string& location) {
  return with_reader(location, [](MatrixReader& reader) { return reader.read_matrix(); });
}

KaldiShape read_kaldi_shape(const std::string& location) {
  return with_reader(location, [](const MatrixReader& reader) { return reader.shape(); });
}

std::filesystem::path kaldi_archive_path(const std::string& location) {
  return parse_location(location).path;
}

}  // namespace ocd
