// Whole training steps and decoding, on features that are already in memory.
#include "host/training/updater.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "host/training/transcriber.hpp"
#include "tests/models/back_end_test.hpp"
#include "tests/models/checks.hpp"
#include "tests/reference/recogniser.hpp"
#include "tests/reference/sequences.hpp"
#include "tests/training/tiny_task.hpp"

namespace ocd::test {
namespace {

constexpr int kUpdates = 6;

/// Its batches come in several shapes, and some shapes come twice.
struct Training {
  SpeechSet speech = random_speech({9, 14, 5, 21, 0, 12, 7, 17, 10, 6, 13, 8});
  std::vector<std::string> texts{"ab", "cdé", "a",  "badc", "b",   "",
                                 "dd", "éca", "cb", "é",    "abc", "da"};
  Model model;
  DeviceModel loaded;
  Updater updater;

  Training(Device& device, Model start)
      : model(std::move(start)), loaded(device, model), updater(loaded, speech, references()) {}

  std::vector<std::vector<Token>> references() const {
    std::vector<std::vector<Token>> all;
    all.reserve(texts.size());
    for (const std::string& text : texts) {
      all.push_back(model.vocabulary.encode(text));
    }
    return all;
  }

  /// The host runs ahead of the device throughout.
  void run(Index first, Index last) {
    for (Index number = first; number <= last; ++number) {
      updater.update(number);
    }
  }

  double loss_of(Index number) {
    updater.update(number);
    const ops::Tally tally = updater.take_tally();
    return tally.loss / tally.steps;
  }
};

Model noisy_model(const std::string& learner = "ocd") {
  Recipe recipe = with_learner(tiny_recipe(), learner);
  recipe.train.batch_size = 6;
  recipe.model.encoder.dropout = 0.2F;
  recipe.model.augmentation = {.tempo = 0.2F, .warp = 1, .gain = 3, .band = 2, .gap = 2};
  return untrained_model(recipe);
}

Model layered_model(const std::string& learner) {
  Recipe recipe = with_every_layer(with_learner(tiny_recipe(), learner));
  recipe.train.batch_size = 3;
  recipe.model.augmentation = {.band = 1, .bands = 2, .speed = 0.2F};
  recipe.normalisation = {Scope::utterance, Scope::utterance};
  recipe.learner.samples = 2;
  recipe.weight_noise.deviation = 0.05F;
  return untrained_model(recipe);
}

class UpdaterTest : public BackEndTest {
 protected:
  /// A device serves only one updater.
  Device another_device() const {
    return Device(on_gpu() ? DeviceKind::cuda : DeviceKind::cpu, precision());
  }
};

TEST_P(UpdaterTest, RepeatsBitForBitWhetherOrNotTheHostWaits) {
  Training ahead(device(), noisy_model());
  ahead.run(1, kUpdates);
  Device second = another_device();
  Training waiting(second, noisy_model());
  for (int number = 1; number <= kUpdates; ++number) {
    EXPECT_GT(waiting.loss_of(number), 0);
  }
  EXPECT_EQ(ahead.loaded.weights().download(), waiting.loaded.weights().download());
  EXPECT_NE(ahead.loaded.weights().download(), ahead.model.weights);
}

TEST_P(UpdaterTest, WeightsAndMomentsAreAllThatCarriesOver) {
  Training unbroken(device(), noisy_model());
  unbroken.run(1, 3);
  Model saved = unbroken.model;
  saved.weights = unbroken.loaded.weights().download();
  Device second = another_device();
  Training resumed(second, saved);
  resumed.updater.optimizer().assign(unbroken.updater.optimizer().download());

  unbroken.run(4, kUpdates);
  resumed.run(4, kUpdates);
  EXPECT_EQ(resumed.loaded.weights().download(), unbroken.loaded.weights().download());
}

TEST_P(UpdaterTest, ATallyCoversTheUpdatesSinceTheLastOne) {
  Training training(device(), noisy_model("mle"));
  training.loss_of(1);
  training.run(3, 4);  // The second epoch.
  const ops::Tally tally = training.updater.take_tally();
  EXPECT_EQ(tally.updates, 2);
  EXPECT_EQ(tally.sequences, 12);
  EXPECT_EQ(tally.steps, 24 + 12);
  EXPECT_EQ(tally.reference_steps, tally.steps);
  EXPECT_EQ(tally.targets, tally.steps);
  EXPECT_EQ(tally.capped, 0);
}

TEST_P(UpdaterTest, WeightNoiseGivesTheGradientOfNoisyWeightsToTheCleanOnes) {
  Model model = untrained_model();
  model.recipe.schedule.peak = 0;
  Model shifted = model;
  model.recipe.weight_noise.deviation = 0.1F;
  Training noisy(device(), model);
  noisy.run(1, 1);
  EXPECT_EQ(noisy.loaded.weights().download(), model.weights);

  Weights drawn(device(), model.weights);
  const Buffer update = device().copy_of<ops::Update>(
      std::vector{ops::Update{.seed = 1, .number = 1, .weight_noise = 0.1F}});
  drawn.assign_with_noise(noisy.loaded.weights(), static_cast<const ops::Update*>(update.data()));
  shifted.weights = drawn.download();
  Device second = another_device();
  Training plain(second, shifted);
  plain.run(1, 1);
  EXPECT_EQ(noisy.updater.optimizer().download().means, plain.updater.optimizer().download().means);
}

TEST_P(UpdaterTest, WeightNoiseWaitsForItsStart) {
  Model model = untrained_model();
  Training plain(device(), model);
  model.recipe.weight_noise = {.deviation = 0.1F, .start = 3};
  Device second = another_device();
  Training noisy(second, model);
  EXPECT_EQ(noisy.loss_of(1), plain.loss_of(1));
  EXPECT_EQ(noisy.loss_of(2), plain.loss_of(2));
  EXPECT_NE(noisy.loss_of(3), plain.loss_of(3));
}

OCD_TEST_ON_BOTH_BACK_ENDS(UpdaterTest);
OCD_TEST_IN_BF16(UpdaterTest);

TEST(Updater, PolicyGradientsRowsShareOneEncodingOfEachExample) {
  const auto first_tally = [](const std::string& learner) {
    Device cpu(DeviceKind::cpu);
    Training training(cpu, layered_model(learner));
    training.run(1, 1);
    return training.updater.take_tally();
  };
  const ops::Tally single = first_tally("mle");
  const ops::Tally copied = first_tally("policy-gradient");
  EXPECT_EQ(copied.sequences, 3 * single.sequences);
  EXPECT_EQ(copied.reference_steps, 3 * single.reference_steps);
  EXPECT_GT(single.ctc_loss, 0);
  EXPECT_EQ(copied.ctc_loss, single.ctc_loss);
}

class FirstLossesTest : public UpdaterTest {
 protected:
  void check(const Model& model, int updates = kUpdates) {
    const double tolerance = precision() == Precision::bf16 ? 5e-2 : 1e-3;
    Device cpu(DeviceKind::cpu);
    Training on_cpu(cpu, model);
    Training on_gpu(device(), model);
    for (int number = 1; number <= updates; ++number) {
      const double expected = on_cpu.loss_of(number);
      EXPECT_NEAR(on_gpu.loss_of(number), expected, tolerance * std::abs(expected)) << number;
    }
  }
};

TEST_P(FirstLossesTest, OfOcdFollowTheCpu) {
  check(noisy_model("ocd"));
}

TEST_P(FirstLossesTest, OfMleFollowTheCpu) {
  check(noisy_model("mle"));
}

TEST_P(FirstLossesTest, OfEveryLayerFollowTheCpu) {
  check(layered_model("oct"), 2);
}

TEST_P(FirstLossesTest, OfAggregatedDaggerFollowTheCpu) {
  Model model = noisy_model("dagger");
  model.recipe.learner.beta_steps = 2;
  model.recipe.learner.aggregate = 1;
  check(model, 3);
}

TEST_P(FirstLossesTest, OfPolicyGradientFollowTheCpu) {
  Model model = untrained_model(with_learner(tiny_recipe(), "policy-gradient"));
  model.recipe.learner.gold_weight = 1;
  check(model, 2);
}

OCD_INSTANTIATE(Cuda, FirstLossesTest, Variant{"Fp32", Arithmetic{}});
OCD_TEST_IN_BF16(FirstLossesTest);

/// Texts, with "..." after those that were cut off.
std::vector<std::string> transcribe(const DeviceModel& model, const SpeechSet& speech,
                                    const ops::BeamOptions& options = {}) {
  std::vector<std::string> texts;
  for (const auto& [text, capped, actions] : Transcriber(model, speech).best(options)) {
    texts.push_back(text + (capped ? "..." : ""));
  }
  return texts;
}

Vector in_fp64(std::span<const float> values) {
  return {values.begin(), values.end()};
}

reference::Recogniser in_fp64(const Model& model) {
  const RecogniserOptions& options = model.recipe.model;
  reference::Recogniser plain{in_fp64(model.statistics.mean),
                              in_fp64(model.statistics.inverse_deviation), options.stack,
                              options.encoder.cell, options.encoder.layers};
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    plain.weights[entry.name] = in_fp64(std::span(model.weights).subspan(entry.offset, entry.size));
  }
  return plain;
}

/// As `transcribe`, by greedy decoding in fp64.
std::string expected_text(const Model& model, std::span<const float> frames, std::size_t cap) {
  const reference::Recogniser plain = in_fp64(model);
  const reference::Rows values = reference::encode(plain, in_fp64(frames));
  reference::Tokens actions;
  do {
    const Vector scores = reference::next_scores(plain, values, actions);
    actions.push_back(static_cast<Token>(std::ranges::max_element(scores) - scores.begin()));
  } while (actions.back() != ops::kEndToken && actions.size() < cap);
  return model.vocabulary.decode(actions) + (actions.back() == ops::kEndToken ? "" : "...");
}

/// Larger weights make the transcripts differ. Decoding must ignore the recipe's noise.
Model talkative_model() {
  Model model = noisy_model();
  for (float& weight : model.weights) {
    weight *= 4;
  }
  return model;
}

using TranscriberTest = BackEndTest;

TEST_P(TranscriberTest, DecodesGreedilyInInputOrderWithACapForEachUtterance) {
  const Model model = talkative_model();
  const SpeechSet speech = random_speech({5, 13, 1, 22, 9, 17, 6, 2});
  const FeatureSet& features = speech.features;
  std::vector<std::string> expected;
  expected.reserve(features.size());
  for (std::size_t i = 0; i < features.size(); ++i) {
    // 25 tokens a second at 100 frames a second, and 3 more.
    expected.push_back(expected_text(model, features[i], features.frames(i) / 4 + 3));
  }
  ASSERT_THAT(expected, testing::Contains(testing::EndsWith("...")));
  ASSERT_THAT(expected, testing::Contains(testing::MatchesRegex("[^.]+")));

  const DeviceModel loaded(device(), model);
  EXPECT_THAT(transcribe(loaded, random_speech({5})), testing::ElementsAre(expected[0]));
  EXPECT_EQ(transcribe(loaded, speech), expected);
}

TEST_P(TranscriberTest, AudioWithNoFramesHasAnEmptyTranscript) {
  const Model model = talkative_model();
  const DeviceModel loaded(device(), model);
  const std::string alone = transcribe(loaded, random_speech({5})).at(0);
  EXPECT_THAT(transcribe(loaded, random_speech({0, 5, 0})), testing::ElementsAre("", alone, ""));
  EXPECT_THAT(transcribe(loaded, random_speech({0})), testing::ElementsAre(""));
  EXPECT_THAT(transcribe(loaded, random_speech({0}), {.width = 2}), testing::ElementsAre(""));
}

TEST_P(TranscriberTest, MoreUtterancesThanOneBatchHoldsAreAllDecoded) {
  const Model model = talkative_model();
  const SpeechSet speech = random_speech(std::vector<Index>(260, 2));
  const FeatureSet& features = speech.features;
  const DeviceModel loaded(device(), model);
  const std::vector<std::string> texts = transcribe(loaded, speech);
  for (std::size_t i = 250; i < features.size(); ++i) {
    EXPECT_EQ(texts.at(i), expected_text(model, features[i], 3)) << i;
  }
}

TEST_P(TranscriberTest, AListHoldsEachTextOnce) {
  // Spaces are trimmed, so every hypothesis of this model spells the empty text.
  const SpeechSet speech = random_speech({5});
  const Model model = Model::untrained(tiny_recipe(), Vocabulary::of_characters({" "}),
                                       feature_statistics(speech.features));
  const DeviceModel loaded(device(), model);
  EXPECT_EQ(Transcriber(loaded, speech).search({.width = 3, .best = 3}).at(0).size(), 1);
}

TEST_P(TranscriberTest, SearchesEachUtteranceUnderItsOwnMeansAndCap) {
  Model model = talkative_model();
  model.recipe.normalisation.mean = Scope::utterance;
  const SpeechSet speech = random_speech({5, 9, 2});
  const DeviceModel loaded(device(), model);
  const auto lists = Transcriber(loaded, speech).search({.width = 3, .best = 2});
  for (std::size_t i = 0; i < lists.size(); ++i) {
    reference::Recogniser plain = in_fp64(model);
    const Vector frames = in_fp64(speech.features[i]);
    plain.mean = reference::channel_moments(std::vector(1, Rows{frames}), plain.mean.size());
    plain.mean.resize(plain.inverse_deviation.size());
    const Rows values = reference::encode(plain, frames);
    const auto scores = [&](const Tokens& prefix) {
      return reference::next_scores(plain, values, prefix);
    };
    const auto cap = static_cast<int>(speech.features.frames(i) / 4 + 3);
    const auto expected = reference::Search{scores, cap, 0.5}.run(3);
    ASSERT_EQ(lists[i].size(), 2);
    for (std::size_t n = 0; n < 2; ++n) {
      EXPECT_EQ(lists[i][n].actions, expected[n].actions);
      EXPECT_TRUE(
          close({lists[i][n].score}, {expected[n].score}, model_tolerance(precision()).scores));
    }
  }
}

OCD_TEST_ON_BOTH_BACK_ENDS(TranscriberTest);

using AttentionTest = BackEndTest;

TEST_P(AttentionTest, GivesTheWeightsOfEachActionOfAnyTranscript) {
  const Model model = untrained_model();
  const SpeechSet speech = random_speech({22, 9, 0});
  const DeviceModel loaded(device(), model);
  Transcriber transcriber(loaded, speech);
  const reference::Recogniser plain = in_fp64(model);
  const Rows values = reference::encode(plain, in_fp64(speech.features[1]));
  for (const Tokens& actions : {Tokens{3, 1, ops::kEndToken}, Tokens{1, 5, 5, 2, 4}}) {
    Rows found;
    for (const std::vector<float>& row : transcriber.attention(1, {.actions = actions})) {
      found.push_back(in_fp64(row));
    }
    EXPECT_TRUE(close(concatenate({found}),
                      concatenate({reference::decode(plain, values, actions).attention}),
                      model_tolerance(precision()).scores));
  }
  EXPECT_THAT(transcriber.attention(2, {}), testing::IsEmpty());
}

TEST_P(AttentionTest, FollowsEachHypothesisOfABeam) {
  const Model model = untrained_model();
  const SpeechSet speech = random_speech({9});
  const DeviceModel loaded(device(), model);
  const reference::Recogniser plain = in_fp64(model);
  const Rows values = reference::encode(plain, in_fp64(speech.features[0]));
  const auto list = Transcriber(loaded, speech).search({3, 3, 0.5F, 3}).at(0);
  ASSERT_EQ(list.size(), 3);
  for (const ScoredTranscript& found : list) {
    EXPECT_TRUE(close({found.log_probability},
                      {reference::log_probability(
                          reference::decode(plain, values, found.actions).scores, found.actions)},
                      model_tolerance(precision()).scores));
  }
}

OCD_TEST_ON_BOTH_BACK_ENDS(AttentionTest);
OCD_TEST_IN_BF16(AttentionTest);

}  // namespace
}  // namespace ocd::test
