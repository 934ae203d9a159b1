#include "host/data/corpora/corpus.hpp"

#include <array>
#include <iomanip>
#include <set>

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/data/corpora/an4.hpp"
#include "host/data/corpora/commonvoice.hpp"
#include "host/data/corpora/fsdd.hpp"
#include "host/data/corpora/kaldi.hpp"
#include "host/data/corpora/librispeech.hpp"
#include "host/data/text.hpp"

namespace ocd {
namespace {

constexpr std::array kCorpora{
    Corpus{"fsdd",
           "The Free Spoken Digit Dataset, joined into strings of 1 to 7 digits by one speaker.\n"
           "    Takes 0-4 test, 5-7 validate, and the rest train.\n"
           "    SOURCE is its checkout or its recordings folder.",
           prepare_fsdd},
    Corpus{"an4",
           "CMU's Census corpus. 8 of the training speakers validate.\n"
           "    SOURCE holds etc/ and wav/, with WAV, FLAC, SPHERE or raw audio.",
           prepare_an4},
    Corpus{
        "librispeech",
        "LibriSpeech or Mini LibriSpeech, whichever parts are there.\n"
        "    The train parts train, dev-other or else dev-clean validates, and test-clean tests.\n"
        "    SOURCE is LibriSpeech/, the folder above it, or one part.",
        prepare_librispeech},
    Corpus{"commonvoice",
           "One language of Mozilla Common Voice.\n"
           "    SOURCE holds clips/, and train.tsv, dev.tsv and test.tsv or else validated.tsv.",
           prepare_commonvoice},
    Corpus{"kaldi",
           "Kaldi data directories: wav.scp or feats.scp, text, utt2spk and segments.\n"
           "    SOURCE is one of them, or a folder of them such as a recipe's data/.",
           prepare_kaldi},
    Corpus{"wsj",
           "The Wall Street Journal, as Kaldi's recipe prepares it, without marks like <NOISE>.\n"
           "    SOURCE holds train_si284, test_dev93 and test_eval92.",
           prepare_wsj},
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
