#include "host/training/run_checks.hpp"

#include "host/common/counted.hpp"
#include "host/common/error.hpp"
#include "host/training/progress.hpp"

namespace ocd {
namespace {

/// FNV-1a.
class Digest {
 public:
  void add(std::string_view bytes) {
    for (const unsigned char byte : bytes) {
      hash_ = (hash_ ^ byte) * 0x100000001b3;
    }
  }

  std::string text() const { return message(std::hex, hash_); }

 private:
  std::uint64_t hash_ = 0xcbf29ce484222325;
};

}  // namespace

std::string digest_of(const SpeechSet& train, const SpeechSet& valid) {
  Digest digest;
  for (const SpeechSet* set : {&train, &valid}) {
    for (std::size_t i = 0; const std::string& text : set->texts()) {
      digest.add(text + '\n' + std::to_string(set->features.frames(i++)));
    }
  }
  return digest.text();
}

std::string digest_of(const Origins& origins) {
  Digest digest;
  if (origins.model) {
    const std::vector<float>& weights = origins.model->weights;
    digest.add({reinterpret_cast<const char*>(weights.data()), weights.size() * sizeof(float)});
  }
  if (origins.vocabulary) {
    digest.add(origins.vocabulary->subword_model());
  }
  return origins.model || origins.vocabulary ? digest.text() : "";
}

void require_same_recipe(const Recipe& before, const Recipe& now) {
  for (const std::string& key : differing_keys(before, now)) {
    if (key != "train.steps" && !key.ends_with("_every") && key != "decode.beam" &&
        key != "decode.length_exponent") {
      throw InputError(
          key,
          " differs from the run's config.json; only train.steps, the train.*_every keys, "
          "decode.beam and decode.length_exponent may change");
    }
  }
}

void note_oddities(const Model& model, const SpeechSet& train, const SpeechSet& valid,
                   Progress& progress) {
  std::vector<std::string> silent;
  for (std::size_t i = 0; i < train.utterances.size(); ++i) {
    if (train.features.frames(i) == 0) {
      silent.push_back(train.utterances[i].origin);
    }
  }
  if (silent.size() == train.utterances.size()) {
    throw InputError(silent.front(),
                     ": its audio is shorter than one frame, and so is every other utterance's");
  }
  if (!silent.empty()) {
    progress.note(message("Audio shorter than one frame: ",
                          counted(std::ssize(silent), "utterance"), ", first ", silent.front()));
  }
  const std::string unseen = model.vocabulary.unwritable(valid.texts());
  if (!unseen.empty()) {
    progress.note(
        message("The model cannot write these validation characters, which training lacks: \"",
                unseen, '"'));
  }
  const ops::Augmentation& augment = model.recipe.model.augmentation;
  if (model.reads_archives && augment.speed + augment.warp + augment.gain > 0) {
    progress.note(
        "augment.speed, warp and gain take the archives' features for log-mel energies. "
        "Set them to 0 for MFCCs.");
  }
}

}  // namespace ocd
