#include "host/data/subwords.hpp"

#include "host/common/error.hpp"

#if OCD_WITH_SENTENCEPIECE

#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <set>
#include <unordered_set>

#include "host/data/text.hpp"

namespace ocd {
namespace {

/// SentencePiece's marks for a space and for an unknown character, which no text can keep.
constexpr const char* kReservedCharacters[] = {"\u2581", "\u2585"};
/// Its BPE trainer aborts on a longer word.
constexpr std::size_t kMaxWordCharacters = 65'535;

void check_status(const sentencepiece::util::Status& status, const char* failure) {
  if (!status.ok()) {
    throw InputError(failure, ": ", status.message());
  }
}

class SentencePieceModel final : public Subwords {
 public:
  explicit SentencePieceModel(std::string model) : model_(std::move(model)) {
    check_status(processor_.LoadFromSerializedProto(model_), "this is not a SentencePiece model");
  }

  const std::string& model() const override { return model_; }

  std::vector<std::string> pieces() const override {
    std::vector<std::string> pieces;
    for (int id = 0; id < processor_.GetPieceSize(); ++id) {
      if (!processor_.IsUnknown(id) && !processor_.IsControl(id) && !processor_.IsUnused(id)) {
        pieces.push_back(processor_.IdToPiece(id));
      }
    }
    return pieces;
  }

  std::vector<std::string> split(std::string_view text) const override {
    std::vector<std::string> pieces;
    check_status(processor_.Encode(normalize_text(text), &pieces), "cannot split into subwords");
    return pieces;
  }

  std::string join(const std::vector<std::string>& pieces) const override {
    std::string text;
    check_status(processor_.Decode(pieces, &text), "cannot join subwords");
    std::erase(text, '\0');  // A model with byte pieces has one for it.
    return text;
  }

 private:
  std::string model_;
  sentencepiece::SentencePieceProcessor processor_;
};

class Sentences final : public sentencepiece::SentenceIterator {
 public:
  explicit Sentences(const std::vector<std::string>& texts) : texts_(texts) {}

  bool done() const override { return next_ == texts_.size(); }
  void Next() override { ++next_; }
  const std::string& value() const override { return texts_[next_]; }
  sentencepiece::util::Status status() const override { return {}; }

 private:
  const std::vector<std::string>& texts_;
  std::size_t next_ = 0;
};

/// The characters of the words. Throws InputError if they cannot all be among `size` tokens.
std::string alphabet_of(const std::unordered_set<std::string>& words, int size) {
  std::set<std::string> alphabet;
  for (const std::string& word : words) {
    const std::vector<std::string> characters = split_characters(word);
    if (characters.size() > kMaxWordCharacters) {
      throw InputError("subwords need words of at most ", kMaxWordCharacters,
                       " characters, but one has ", characters.size());
    }
    alphabet.insert(characters.begin(), characters.end());
  }
  if (alphabet.empty()) {
    throw InputError("cannot learn subwords, as every text is empty");
  }
  for (const char* reserved : kReservedCharacters) {
    if (alphabet.contains(reserved)) {
      throw InputError("a text holds \"", reserved, "\", which SentencePiece keeps for itself");
    }
  }
  if (size < std::ssize(alphabet) + 2) {
    throw InputError("a vocabulary of ", size,
                     " subwords is too small: the characters of the texts",
                     ", the space and the end token need ", alphabet.size() + 2);
  }
  return join_words(std::vector(alphabet.begin(), alphabet.end()), "");
}

}  // namespace

std::shared_ptr<const Subwords> Subwords::load(std::string model) {
  return std::make_shared<SentencePieceModel>(std::move(model));
}

std::string Subwords::train(const std::vector<std::string>& texts, int size, SubwordKind kind) {
  std::vector<std::string> normalised;
  std::unordered_set<std::string> distinct_words;
  for (const std::string& text : texts) {
    const std::vector<std::string> words = split_words(text);
    normalised.push_back(join_words(words));
    distinct_words.insert(words.begin(), words.end());
  }
  const std::unordered_map<std::string, std::string> settings{
      {"model_type", kind == SubwordKind::bpe ? "bpe" : "unigram"},
      {"vocab_size", std::to_string(size)},
      {"hard_vocab_limit", "false"},
      {"normalization_rule_name", "identity"},
      {"max_sentence_length", std::to_string(1 << 30)},
      {"character_coverage", "1"},
      // Coverage is counted in fp32, so in a large corpus it reaches 1 before the rarest
      // characters. Required ones are counted first, and the space, which is not rare, last.
      {"required_chars", alphabet_of(distinct_words, size)},
      // The names of special pieces are cut out of the texts. With a space, this one is in none.
      {"unk_piece", "<unknown piece>"},
      {"bos_id", "-1"},
      {"eos_id", "-1"},
      {"num_threads", "1"},  // The unigram scores depend on it.
      {"minloglevel", "2"}};
  Sentences sentences(normalised);
  std::string model;
  check_status(sentencepiece::SentencePieceTrainer::Train(settings, &sentences, &model),
               "cannot learn subwords");
  return model;
}

}  // namespace ocd

#else

namespace ocd {
namespace {

constexpr const char* kNoSentencePiece =
    "subwords need SentencePiece, which this build lacks; install libsentencepiece-dev, as "
    "tools/setup.sh does, and run CMake and the build again";

}  // namespace

std::shared_ptr<const Subwords> Subwords::load(std::string /*model*/) {
  throw InputError(kNoSentencePiece);
}

std::string Subwords::train(const std::vector<std::string>& /*texts*/, int /*size*/,
                            SubwordKind /*kind*/) {
  throw InputError(kNoSentencePiece);
}

}  // namespace ocd

#endif
