// SentencePiece models. In a build without the library, making one throws InputError.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace ocd {

enum class SubwordKind : std::uint8_t { bpe, unigram };

class Subwords {
 public:
  /// From the bytes of a .model file. Throws InputError if they are not one.
  static std::shared_ptr<const Subwords> load(std::string model);

  /// The bytes of a model with at most `size` pieces, of which the unknown piece is the only
  /// special one.
  static std::string train(const std::vector<std::string>& texts, int size, SubwordKind kind);

  virtual ~Subwords() = default;

  virtual const std::string& model() const = 0;

  /// In the model's order, without the unknown, control and unused pieces.
  virtual std::vector<std::string> pieces() const = 0;

  /// Characters that the model does not know come out as they are, and are none of pieces().
  virtual std::vector<std::string> split(std::string_view text) const = 0;

  /// Valid text, whatever the pieces.
  virtual std::string join(const std::vector<std::string>& pieces) const = 0;
};

}  // namespace ocd
