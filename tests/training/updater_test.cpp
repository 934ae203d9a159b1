// Whole training steps and decoding, on features that are already in memory.
#include "host/training/updater.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "host/training/transcriber.hpp"
#include "tests/models/back_end_test.hpp"
#include "tests/reference/recogniser.hpp"
#include "tests/training/tiny_task.hpp"

namespace ocd::test {
namespace {

constexpr int kUpdates = 6;

/// Its batches come in several shapes, and some shapes come twice.
struct Training {
  FeatureSet features = random_features({9, 14, 5, 21, 0, 12, 7, 17, 10, 6, 13, 8});
  std::vector<std::string> texts{"ab", "cdé", "a",  "badc", "b",   "",
                                 "dd", "éca", "cb", "é",    "abc", "da"};
  Model model;
  DeviceModel loaded;
  Updater updater;

  Training(Device& device, Model start)
      : model(std::move(start)), loaded(device, model), updater(loaded, features, references()) {}

  std::vector<std::vector<Token>> references() const {
    std::vector<std::vector<Token>> all;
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

OCD_TEST_ON_BOTH_BACK_ENDS(UpdaterTest);
OCD_TEST_IN_BF16(UpdaterTest);

class FirstLossesTest : public UpdaterTest {
 protected:
  void check(const std::string& learner) {
    const double tolerance = precision() == Precision::bf16 ? 5e-2 : 1e-3;
    Device cpu(DeviceKind::cpu);
    Training on_cpu(cpu, noisy_model(learner));
    Training on_gpu(device(), noisy_model(learner));
    for (int number = 1; number <= kUpdates; ++number) {
      const double expected = on_cpu.loss_of(number);
      EXPECT_NEAR(on_gpu.loss_of(number), expected, tolerance * expected) << number;
    }
  }
};

TEST_P(FirstLossesTest, OfOcdFollowTheCpu) {
  check("ocd");
}

TEST_P(FirstLossesTest, OfMleFollowTheCpu) {
  check("mle");
}

OCD_INSTANTIATE(Cuda, FirstLossesTest, Variant{"Fp32", Arithmetic{}});
OCD_TEST_IN_BF16(FirstLossesTest);

/// Texts, with "..." after those that were cut off.
std::vector<std::string> transcribe(Transcriber& transcriber, const FeatureSet& features) {
  std::vector<std::string> texts;
  for (const auto& [text, capped] : transcriber(features)) {
    texts.push_back(text + (capped ? "..." : ""));
  }
  return texts;
}

/// The same, by greedy decoding in fp64.
std::string expected_text(const Model& model, std::span<const float> frames, std::size_t cap) {
  const auto widened = [](std::span<const float> values) {
    return reference::Vector(values.begin(), values.end());
  };
  const RecogniserOptions& options = model.recipe.model;
  reference::Recogniser plain{widened(model.statistics.mean),
                              widened(model.statistics.inverse_deviation), options.stack,
                              options.encoder.cell, options.encoder.layers};
  for (const ParameterTable::Entry& entry : model.network.parameters().entries()) {
    plain.weights[entry.name] = widened(std::span(model.weights).subspan(entry.offset, entry.size));
  }
  const reference::Rows values = reference::encode(plain, widened(frames));
  reference::Tokens actions;
  do {
    actions.emplace_back();
    const reference::Vector scores = reference::decode(plain, values, actions).back();
    actions.back() = static_cast<Token>(std::ranges::max_element(scores) - scores.begin());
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
  const FeatureSet features = random_features({5, 13, 1, 22, 9, 17, 6, 2});
  std::vector<std::string> expected;
  for (std::size_t i = 0; i < features.size(); ++i) {
    // 25 tokens a second at 100 frames a second, and 3 more.
    expected.push_back(expected_text(model, features[i], features.frames(i) / 4 + 3));
  }
  ASSERT_THAT(expected, testing::Contains(testing::EndsWith("...")));
  ASSERT_THAT(expected, testing::Contains(testing::MatchesRegex("[^.]+")));

  const DeviceModel loaded(device(), model);
  Transcriber transcriber(loaded);
  EXPECT_THAT(transcribe(transcriber, random_features({5})), testing::ElementsAre(expected[0]));
  EXPECT_EQ(transcribe(transcriber, features), expected);
  EXPECT_THAT(transcribe(transcriber, random_features({5})), testing::ElementsAre(expected[0]));
}

TEST_P(TranscriberTest, AudioWithNoFramesHasAnEmptyTranscript) {
  const Model model = talkative_model();
  const DeviceModel loaded(device(), model);
  Transcriber transcriber(loaded);
  const std::string alone = transcribe(transcriber, random_features({5})).at(0);
  EXPECT_THAT(transcribe(transcriber, random_features({0, 5, 0})),
              testing::ElementsAre("", alone, ""));
  EXPECT_THAT(transcribe(transcriber, random_features({0})), testing::ElementsAre(""));
}

TEST_P(TranscriberTest, MoreUtterancesThanOneBatchHoldsAreAllDecoded) {
  const Model model = talkative_model();
  const FeatureSet features = random_features(std::vector<Index>(260, 2));
  const DeviceModel loaded(device(), model);
  Transcriber transcriber(loaded);
  const std::vector<std::string> texts = transcribe(transcriber, features);
  for (std::size_t i = 250; i < features.size(); ++i) {
    EXPECT_EQ(texts.at(i), expected_text(model, features[i], 3)) << i;
  }
}

OCD_TEST_ON_BOTH_BACK_ENDS(TranscriberTest);

}  // namespace
}  // namespace ocd::test
