#include "host/data/vocabulary.hpp"

#include <set>
#include <utility>

#include "host/common/error.hpp"
#include "host/data/text.hpp"

namespace ocd {

Vocabulary Vocabulary::of_characters(const std::vector<std::string>& texts) {
  std::set<std::string> characters;  // UTF-8 sorts in code point order.
  for (const std::string& text : texts) {
    for (const std::string& character : split_characters(text)) {
      characters.insert(character);
    }
  }
  std::vector<std::string> tokens{std::string(kEndText)};
  tokens.insert(tokens.end(), characters.begin(), characters.end());
  return Vocabulary(std::move(tokens));
}

Vocabulary::Vocabulary(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  if (tokens_.empty() || tokens_[kEnd] != kEndText) {
    throw InputError("a vocabulary must start with the end token, ", kEndText);
  }
  for (std::int32_t id = 0; id < size(); ++id) {
    if (!ids_.emplace(tokens_[id], id).second) {
      throw InputError("the vocabulary holds \"", tokens_[id], "\" twice");
    }
  }
}

std::vector<std::int32_t> Vocabulary::encode(std::string_view text) const {
  std::vector<std::int32_t> ids;
  for (const std::string& character : split_characters(text)) {
    const auto found = ids_.find(character);
    if (found == ids_.end()) {
      throw InputError("the character \"", character, "\" is not in the vocabulary");
    }
    ids.push_back(found->second);
  }
  return ids;
}

std::string Vocabulary::decode(std::span<const std::int32_t> ids) const {
  std::string text;
  for (const std::int32_t id : ids) {
    if (id == kEnd) {
      break;
    }
    text += tokens_.at(id);
  }
  return text;
}

}  // namespace ocd
