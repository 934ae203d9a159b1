// The tokens that a model reads and writes, and their ids.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace ocd {

class Vocabulary {
 public:
  static constexpr std::int32_t kEnd = 0;
  static constexpr std::string_view kEndText = "</s>";

  /// The end token, then the characters of `texts` in code point order.
  static Vocabulary of_characters(const std::vector<std::string>& texts);

  /// Throws InputError unless the tokens are distinct and the first is the end token.
  explicit Vocabulary(std::vector<std::string> tokens);

  const std::vector<std::string>& tokens() const { return tokens_; }
  std::int32_t size() const { return static_cast<std::int32_t>(tokens_.size()); }

  /// An id for each character, with no end token. Throws InputError on an unknown character.
  std::vector<std::int32_t> encode(std::string_view text) const;

  /// The text of the ids before the first end token.
  std::string decode(std::span<const std::int32_t> ids) const;

 private:
  std::vector<std::string> tokens_;
  std::unordered_map<std::string, std::int32_t> ids_;
};

}  // namespace ocd
