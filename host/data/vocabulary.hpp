// The tokens that a model reads and writes, and their ids.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "host/data/subwords.hpp"

namespace ocd {

class Vocabulary {
 public:
  static constexpr std::int32_t kEnd = 0;
  static constexpr std::string_view kEndText = "</s>";

  /// The end token, then the characters of `texts` in code point order.
  static Vocabulary of_characters(const std::vector<std::string>& texts);

  /// The end token, then the pieces of a SentencePiece model in their order, without its unknown,
  /// control and unused ones. `model` is the bytes of a .model file.
  static Vocabulary of_subwords(std::string model);

  /// Learns subwords that write each text exactly as normalize_text() gives it, and the same ones
  /// every time. There are `size` tokens with the end token, or fewer if the texts support no more.
  /// Throws InputError if `size` leaves no room for every character.
  static Vocabulary train_subwords(const std::vector<std::string>& texts, int size,
                                   SubwordKind kind);

  /// Throws InputError unless the tokens are distinct and the first is the end token.
  explicit Vocabulary(std::vector<std::string> tokens);

  const std::vector<std::string>& tokens() const { return tokens_; }
  std::int32_t size() const { return static_cast<std::int32_t>(tokens_.size()); }

  /// What of_subwords() takes. It is empty for characters.
  const std::string& subword_model() const;

  /// The characters of `texts` that encode() refuses, each once, in code point order.
  std::string unwritable(const std::vector<std::string>& texts) const;

  /// The ids of the text, with no end token. Throws InputError on an unknown character.
  std::vector<std::int32_t> encode(std::string_view text) const;

  /// The text of the ids before the first end token.
  std::string decode(std::span<const std::int32_t> ids) const;

 private:
  std::vector<std::string> split(std::string_view text) const;

  /// kEnd, which no text can spell, for what is not a token.
  std::int32_t id_of(const std::string& piece) const;

  std::vector<std::string> tokens_;
  std::unordered_map<std::string, std::int32_t> ids_;
  std::shared_ptr<const Subwords> subwords_;  ///< Null for characters.
};

}  // namespace ocd
