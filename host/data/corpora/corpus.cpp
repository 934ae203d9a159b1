#include "host/data/corpora/corpus.hpp"

#include <array>
#include <iomanip>
#include <set>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/data/corpora/fsdd.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

constexpr std::array kCorpora{
    Corpus{"fsdd",
           "The Free Spoken Digit Dataset, joined into strings of 1 to 7 digits by one speaker.\n"
           "    Takes 0-4 test, 5-7 validate, and the rest train.\n"
           "    SOURCE is its checkout or its recordings folder.",
           prepare_fsdd},
};

}  // namespace

std::span<const Corpus> corpora() {
  return kCorpora;
}

const Corpus& find_corpus(std::string_view name) {
  std::vector<std::string> names;
  for (const Corpus& corpus : kCorpora) {
    if (corpus.name == name) {
      return corpus;
    }
    names.emplace_back(corpus.name);
  }
  throw InputError("unknown corpus \"", name, "\"; choose from: ", join_words(names, ", "));
}

std::string summary(const Split& split) {
  std::set<std::string> speakers;
  double seconds = 0;
  for (const Utterance& utterance : split.utterances) {
    speakers.insert(utterance.speaker);
    seconds += utterance.duration.value_or(0);
  }
  return message(counted(std::ssize(split.utterances), "utterance"), ", ",
                 counted(std::ssize(speakers), "speaker"), ", ", std::fixed, std::setprecision(1),
                 seconds / 60, " minutes");
}

}  // namespace ocd
