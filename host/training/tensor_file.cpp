#include "host/training/tensor_file.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "host/common/files.hpp"
#include "host/common/origin.hpp"
#include "ops/checks.hpp"

namespace ocd {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr const char* kVersionKey = "format_version";
constexpr const char* kVersion = "1";
constexpr const char* kMetadataKey = "__metadata__";
constexpr std::size_t kSizeBytes = sizeof(std::uint64_t);

/// In floating point, so that a damaged shape cannot overflow.
double elements_of(const std::vector<Index>& shape) {
  double count = 1;
  for (const Index extent : shape) {
    count *= static_cast<double>(extent);
  }
  return count;
}

}  // namespace

TensorFile TensorFile::parse(std::string_view bytes) {
  std::uint64_t header_size = 0;
  std::memcpy(&header_size, bytes.data(), std::min(kSizeBytes, bytes.size()));
  if (bytes.size() < kSizeBytes || header_size > bytes.size() - kSizeBytes) {
    throw InputError("it is cut short, or is not a safetensors file");
  }
  const auto header = nlohmann::json::parse(bytes.substr(kSizeBytes, header_size));
  const std::string_view data = bytes.substr(kSizeBytes + header_size);

  TensorFile file;
  file.metadata_ = header.value(kMetadataKey, file.metadata_);
  if (const std::string& version = file.text(kVersionKey); version != kVersion) {
    throw InputError("it has format version ", version, ", and this release reads ", kVersion,
                     "; use a newer ocd");
  }
  std::size_t claimed = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      continue;
    }
    const auto [first, last] = entry.at("data_offsets").get<std::array<std::size_t, 2>>();
    Tensor& tensor = file.tensors_[name];
    entry.at("shape").get_to(tensor.shape);
    claimed += last - first;
    if (first > last || last > data.size() || claimed > data.size() || entry.at("dtype") != "F32" ||
        static_cast<double>(last - first) != elements_of(tensor.shape) * sizeof(float)) {
      throw InputError("it is cut short or damaged: tensor ", name, " is not all there as fp32");
    }
    tensor.values.resize((last - first) / sizeof(float));
    std::ranges::copy(data.substr(first, last - first),
                      reinterpret_cast<char*>(tensor.values.data()));
    if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
      throw InputError("it is damaged: tensor ", name, " holds a value that is not finite");
    }
  }
  return file;
}

TensorFile TensorFile::read(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  return with_origin(path.string(), [&] {
    try {
      return parse(bytes);
    } catch (const nlohmann::json::exception& error) {
      throw InputError("its header is damaged: ", error.what());
    }
  });
}

void TensorFile::write(const std::filesystem::path& path) const {
  nlohmann::json header{{kMetadataKey, metadata_}};
  header[kMetadataKey][kVersionKey] = kVersion;
  std::size_t data_size = 0;
  for (const auto& [name, tensor] : tensors_) {
    const std::size_t first = data_size;
    data_size += tensor.values.size() * sizeof(float);
    header[name] = {
        {"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {first, data_size}}};
  }
  std::string text = header.dump();
  text.resize(ops::round_up(std::ssize(text), kSizeBytes), ' ');  // So that the data is aligned.
  const auto size = std::bit_cast<std::array<char, kSizeBytes>>(std::uint64_t{text.size()});
  std::vector<std::string_view> pieces{{size.data(), size.size()}, text};
  for (const auto& [name, tensor] : tensors_) {
    pieces.emplace_back(reinterpret_cast<const char*>(tensor.values.data()),
                        tensor.values.size() * sizeof(float));
  }
  write_pieces_atomically(path, pieces);
}

void TensorFile::put(const std::string& name, std::vector<Index> shape,
                     std::span<const float> values) {
  tensors_[name] = {std::move(shape), {values.begin(), values.end()}};
}

void TensorFile::put(const std::string& prefix, const ParameterTable& table,
                     std::span<const float> flat) {
  for (const ParameterTable::Entry& entry : table.entries()) {
    put(prefix + entry.name, entry.shape, flat.subspan(entry.offset, entry.size));
  }
}

const std::string& TensorFile::text(const std::string& key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) {
    throw InputError("its metadata has no \"", key, "\", so ocd did not write it");
  }
  return found->second;
}

const std::vector<float>& TensorFile::get(const std::string& name) const {
  if (!has(name)) {
    throw InputError("tensor ", name, ": found no such tensor");
  }
  return tensors_.at(name).values;
}

const std::vector<float>& TensorFile::get(const std::string& name,
                                          const std::vector<Index>& shape) const {
  if (has(name) && tensors_.at(name).shape != shape) {
    throw InputError("tensor ", name, ": expected shape ", ops::describe(shape), ", found ",
                     ops::describe(tensors_.at(name).shape));
  }
  return get(name);
}

std::vector<float> TensorFile::get(const std::string& prefix, const ParameterTable& table) const {
  // It grows as tensors are found, so a config that claims a huge model allocates nothing.
  std::vector<float> flat;
  for (const ParameterTable::Entry& entry : table.entries()) {
    const std::vector<float>& values = get(prefix + entry.name, entry.shape);
    flat.resize(entry.offset);
    flat.insert(flat.end(), values.begin(), values.end());
  }
  flat.resize(table.size());
  return flat;
}

}  // namespace ocd
