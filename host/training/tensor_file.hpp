// The safetensors format, for fp32 tensors: the header's size in 8 bytes, a JSON header, the data.
#pragma once

#include <ocd/view.hpp>

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "host/models/parameters.hpp"

namespace ocd {

class TensorFile {
 public:
  /// Throws InputError if the file is cut short, malformed, or not one of ours that we can read.
  static TensorFile read(const std::filesystem::path& path);

  /// Atomic. Adds the format version to the metadata.
  void write(const std::filesystem::path& path) const;

  void put_text(const std::string& key, const std::string& value) { metadata_[key] = value; }
  void put(const std::string& name, std::vector<Index> shape, std::span<const float> values);
  /// A tensor for each parameter in a flat buffer.
  void put(const std::string& prefix, const ParameterTable& table, std::span<const float> flat);

  bool has(const std::string& name) const { return tensors_.contains(name); }

  /// These throw InputError if the entry is missing or has another shape.
  const std::string& text(const std::string& key) const;
  const std::vector<float>& get(const std::string& name) const;
  const std::vector<float>& get(const std::string& name, const std::vector<Index>& shape) const;
  std::vector<float> get(const std::string& prefix, const ParameterTable& table) const;

 private:
  struct Tensor {
    std::vector<Index> shape;
    std::vector<float> values;
  };

  static TensorFile parse(std::string_view bytes);

  std::map<std::string, std::string> metadata_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace ocd
