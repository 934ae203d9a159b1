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

Vocabulary Vocabulary::of_subwords(std::string model) {
  std::shared_ptr<const Subwords> subwords = Subwords::load(std::move(model));
  std::vector<std::string> tokens = subwords->pieces();
  std::erase(tokens, kEndText);  // A model may have it as a user-defined symbol.
  tokens.emplace(tokens.begin(), kEndText);
  Vocabulary vocabulary(std::move(tokens));
  vocabulary.subwords_ = std::move(subwords);
  return vocabulary;
}

Vocabulary Vocabulary::train_subwords(const std::vector<std::string>& texts, int size,
                                      SubwordKind kind) {
  return of_subwords(Subwords::train(texts, size, kind));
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

const std::string& Vocabulary::subword_model() const {
  static const std::string kNone;
  return subwords_ ? subwords_->model() : kNone;
}

std::vector<std::string> Vocabulary::split(std::string_view text) const {
  return subwords_ ? subwords_->split(text) : split_characters(text);
}

std::int32_t Vocabulary::id_of(const std::string& piece) const {
  const auto found = ids_.find(piece);
  return found == ids_.end() ? kEnd : found->second;
}

std::string Vocabulary::unwritable(const std::vector<std::string>& texts) const {
  std::vector<std::string> unknown;
  for (const std::string& text : texts) {
    for (std::string& piece : split(text)) {
      if (id_of(piece) == kEnd) {
        unknown.push_back(std::move(piece));
      }
    }
  }
  const Vocabulary characters = of_characters(unknown);
  return join_words(std::span(characters.tokens()).subspan(1), "");
}

std::vector<std::int32_t> Vocabulary::encode(std::string_view text) const {
  std::vector<std::int32_t> ids;
  for (const std::string& piece : split(text)) {
    ids.push_back(id_of(piece));
    if (ids.back() == kEnd) {
      throw InputError("the vocabulary cannot write \"", piece,
                       "\"; remove it from the text, or use tokens that cover it");
    }
  }
  return ids;
}

std::string Vocabulary::decode(std::span<const std::int32_t> ids) const {
  std::vector<std::string> pieces;
  for (const std::int32_t id : ids) {
    if (id == kEnd) {
      break;
    }
    pieces.push_back(tokens_.at(id));
  }
  return subwords_ ? subwords_->join(pieces) : join_words(pieces, "");
}

}  // namespace ocd
