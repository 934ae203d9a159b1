// Training from audio files into a run's folder.
#include "host/training/trainer.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <map>
#include <sstream>
#include <utility>

#include "host/common/files.hpp"
#include "host/training/comparison.hpp"
#include "host/training/run_folder.hpp"
#include "host/training/speech_set.hpp"
#include "tests/data/fixtures.hpp"
#include "tests/training/tiny_task.hpp"

namespace ocd::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

/// Each file's name, and its bytes or, to keep a failure readable, a hash of many.
std::map<std::string, std::string> files_in(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const fs::path& file : fs::directory_iterator(folder)) {
    const std::string bytes = read_file(file);
    files[file.filename()] =
        bytes.size() < 100 ? bytes : std::to_string(std::hash<std::string>{}(bytes));
  }
  return files;
}

class TrainerTest : public FolderTest {
 protected:
  void SetUp() override {
    FolderTest::SetUp();
    const fs::path manifest = write_speech("train", {"ab", "ba", "c a", "b", "acb"});
    job_ = {tiny_recipe(), manifest, manifest, path("run"), DeviceKind::cpu};
    job_.recipe.model.encoder.dropout = 0.2F;
  }

  /// Each character is a tone of its own.
  fs::path write_speech(const std::string& name, const std::vector<std::string>& texts) const {
    constexpr int kRate = 8000;
    std::vector<Utterance> utterances;
    for (const std::string& text : texts) {
      std::vector<float> samples;
      for (const char character : text) {
        const double hertz = character == ' ' ? 300 : 1000 * (character - 'a' + 1);
        std::ranges::copy(tone(hertz, kRate, kRate / 25), std::back_inserter(samples));
      }
      const std::string id = message(name, utterances.size());
      utterances.push_back({id, write_sound(id + ".wav", samples, kRate), text});
    }
    write_manifest(path(name + ".jsonl"), utterances);
    return path(name + ".jsonl");
  }

  /// Returns what it printed.
  std::string train_to(int steps) {
    job_.recipe.train.steps = steps;
    std::ostringstream out;
    Progress progress(out, 0);
    train(job_, progress);
    return out.str();
  }

  std::string resume_to(int steps) {
    job_.resume = true;
    return train_to(steps);
  }

  /// From each line of the metrics that has the key, its `field`.
  std::vector<double> metrics(const char* key, const char* field) const {
    std::istringstream lines(read_file(job_.out / "metrics.jsonl"));
    std::vector<double> values;
    for (std::string text; std::getline(lines, text);) {
      if (const auto line = nlohmann::json::parse(text); line.contains(key)) {
        values.push_back(line.at(field));
      }
    }
    return values;
  }

  std::vector<double> metrics(const char* key) const { return metrics(key, key); }

  Checkpoint checkpoint() const { return RunFolder(job_.out, true).read_checkpoint().value(); }

  ErrorRates errors_of_saved_model() const {
    std::ostringstream out;
    Progress progress(out, 0);
    const Model model = Model::read(job_.out);
    const auto set = SpeechSet::of(read_transcribed(job_.valid), model.recipe.features, progress);
    Device device(DeviceKind::cpu);
    const DeviceModel loaded(device, model);
    return evaluate(set.utterances, Transcriber(loaded, set).best()).rates;
  }

  void expect_to_overfit(const std::string& learner) {
    job_.recipe = with_learner(tiny_recipe(), learner);
    job_.recipe.train = {.batch_size = 5, .log_every = 20};
    train_to(200);
    EXPECT_THAT(metrics("valid_cer"), ElementsAre(0));
    EXPECT_EQ(errors_of_saved_model().characters.errors(), 0);
    EXPECT_LT(metrics("loss").back(), 0.05);
    EXPECT_NEAR(metrics("length_ratio").back(), 1, 0.05);
  }

  TrainingJob job_;
};

TEST_F(TrainerTest, OcdLearnsATinyTask) {
  expect_to_overfit("ocd");
}

TEST_F(TrainerTest, MleLearnsATinyTask) {
  expect_to_overfit("mle");
}

TEST_F(TrainerTest, ARunLeavesItsFiles) {
  EXPECT_THAT(train_to(2), HasSubstr("by ocd on 5 utterances"));
  using testing::Key;
  EXPECT_THAT(files_in(job_.out),
              ElementsAre(Key(kPreviousCheckpointFile), Key(kCheckpointFile), Key("config.json"),
                          Key("metrics.jsonl"), Key(kModelFile)));
  EXPECT_EQ(read_file(job_.out / "config.json"), to_json_text(job_.recipe));
}

TEST_F(TrainerTest, AResumedRunIsTheUnbrokenOne) {
  job_.recipe.train.validate_every = 3;
  train_to(7);
  const Checkpoint unbroken = checkpoint();
  const std::vector<double> losses = metrics("loss");
  const std::string model = read_file(job_.out / kModelFile);

  job_.out = path("broken");
  train_to(4);
  resume_to(7);
  EXPECT_EQ(checkpoint().model.weights, unbroken.model.weights);
  EXPECT_EQ(checkpoint().moments.variances, unbroken.moments.variances);
  EXPECT_EQ(Model::read(job_.out).weights, Model::read(write("unbroken", model)).weights);
  EXPECT_EQ(metrics("loss"), losses);
  EXPECT_THAT(metrics("loss", "step"), ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(metrics("valid_wer", "step"), ElementsAre(3, 6, 7));
}

TEST_F(TrainerTest, ResumingRestoresTrajectoriesRunningStatisticsAndThePlateau) {
  Recipe& recipe = job_.recipe = with_every_layer(with_learner(job_.recipe, "dagger"));
  recipe.learner.beta_steps = 3;
  recipe.learner.aggregate = 2;
  recipe.weight_noise = {.deviation = 0.05F, .start = 3};
  recipe.schedule = {.peak = 0.01F, .patience = 2, .drop_factor = 0.5F, .most_drops = 2};
  recipe.train.validate_every = 2;
  // With no audio the errors never change, so the rate drops after steps 6 and 10.
  job_.valid = write_speech("silent", {""});
  train_to(12);
  const Checkpoint unbroken = checkpoint();
  const std::vector<double> rates = metrics("learning_rate");
  EXPECT_THAT(std::vector(rates.begin() + 5, rates.end() - 1),
              ElementsAre(0.01F, 0.005F, 0.005F, 0.005F, 0.005F, 0.0025F));
  EXPECT_THAT(unbroken.trajectories, testing::Contains(testing::Gt(0)));

  job_.out = path("broken");
  train_to(9);
  resume_to(12);
  EXPECT_EQ(metrics("learning_rate"), rates);
  EXPECT_EQ(checkpoint().model.weights, unbroken.model.weights);
  EXPECT_EQ(checkpoint().moments.averages, unbroken.moments.averages);
  EXPECT_EQ(checkpoint().trajectories, unbroken.trajectories);
}

TEST_F(TrainerTest, AWarmStartKeepsWeightsTokensAndStatisticsAndMayAddACtcHead) {
  train_to(2);
  const Model earlier = Model::read(job_.out);
  job_.start.model = std::exchange(job_.out, path("warm"));
  job_.train = write_speech("fewer", {"b", "bb"});
  job_.recipe = with_learner(job_.recipe, "policy-gradient");
  job_.recipe.model.ctc_weight = 0.5F;
  job_.recipe.schedule.peak = 0;
  train_to(1);
  const Model warm = Model::read(job_.out);
  EXPECT_EQ(warm.vocabulary.tokens(), earlier.vocabulary.tokens());
  EXPECT_EQ(warm.statistics.mean, earlier.statistics.mean);
  EXPECT_EQ(warm.to_tensors().get("", earlier.network.parameters()), earlier.weights);
  EXPECT_THAT(metrics("ctc_loss"), ElementsAre(testing::Gt(0)));

  job_.out = path("wider");
  job_.recipe.model.decoder.hidden += 1;
  EXPECT_THAT([&] { train_to(1); }, is_refused_with("decoder.hidden", "do not fit"));
  EXPECT_FALSE(fs::exists(job_.out));
}

#if OCD_WITH_SENTENCEPIECE
TEST_F(TrainerTest, SubwordsSurviveTheModelFile) {
  job_.recipe.tokens = {SubwordKind::bpe, 8};
  train_to(1);
  const Vocabulary learned =
      Vocabulary::train_subwords({"ab", "ba", "c a", "b", "acb"}, 8, SubwordKind::bpe);
  const Vocabulary saved = Model::read(job_.out).vocabulary;
  EXPECT_EQ(saved.subword_model(), learned.subword_model());
  EXPECT_EQ(saved.encode("ab cab"), learned.encode("ab cab"));
  EXPECT_EQ(saved.decode(saved.encode("ab cab")), "ab cab");
}
#endif

TEST_F(TrainerTest, StepsLoggedAfterTheLastCheckpointAreNotLoggedTwice) {
  train_to(2);
  const std::string earlier = read_file(job_.out / kCheckpointFile);
  resume_to(4);
  write("run" / fs::path(kCheckpointFile), earlier);
  resume_to(5);
  EXPECT_THAT(metrics("loss", "step"), ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(TrainerTest, ResumingAFinishedRunChangesNothing) {
  train_to(2);
  const auto before = files_in(job_.out);
  EXPECT_THAT(resume_to(2), HasSubstr("already reached step 2"));
  EXPECT_EQ(files_in(job_.out), before);
}

TEST_F(TrainerTest, ResumingWithAnotherRecipeOrOtherDataIsRefused) {
  train_to(2);
  const auto before = files_in(job_.out);
  job_.recipe.seed += 1;
  EXPECT_THAT([&] { resume_to(4); }, is_refused_with("run: seed differs"));
  job_.recipe.seed -= 1;
  job_.valid = write_speech("other", {"ab"});
  EXPECT_THAT([&] { resume_to(4); }, is_refused_with("run: ", "data is not"));
  EXPECT_EQ(files_in(job_.out), before);
}

TEST_F(TrainerTest, AnExactJobRefusesAFinishedRunThatIsNotItsOwn) {
  train_to(2);
  job_.exact = true;
  EXPECT_THAT(resume_to(2), HasSubstr("already reached"));
  EXPECT_THAT([&] { resume_to(1); }, is_refused_with("past train.steps"));
  job_.start.model = job_.out;
  EXPECT_THAT([&] { resume_to(2); }, is_refused_with("--init"));
  job_.start = {};
  job_.train = write_speech("other", {"ab", "c"});
  EXPECT_THAT([&] { resume_to(2); }, is_refused_with("data is not"));
}

TEST_F(TrainerTest, AModelOfKaldisFeaturesRefusesAudio) {
  const auto archive = write("a.ark", "a [\n 1 2 3 4 5 6 7 8\n 8 7 6 5 4 3 2 1 ]\n");
  const fs::path audio = job_.train;
  job_.train = job_.valid = path("ready.jsonl");
  write_manifest(job_.train, {{.id = "a", .text = "ab", .features = archive.string() + ":2"}});
  train_to(1);
  job_.valid = audio;
  EXPECT_THAT([&] { errors_of_saved_model(); }, is_refused_with("train.jsonl:1", "this is audio"));
}

TEST_F(TrainerTest, ACheckpointCutInHalfIsRefusedAndTheOneBeforeStillLoads) {
  train_to(2);
  const fs::path file = job_.out / kCheckpointFile;
  const std::vector<float> weights = checkpoint().model.weights;
  fs::resize_file(file, fs::file_size(file) / 2);
  const auto before = files_in(job_.out);
  EXPECT_THAT([&] { resume_to(4); }, is_refused_with(kCheckpointFile, "cut short"));
  EXPECT_EQ(files_in(job_.out), before);
  EXPECT_EQ(Model::read(job_.out).weights, weights);

  fs::remove(file);
  resume_to(2);
  EXPECT_EQ(checkpoint().model.weights, weights);
}

TEST_F(TrainerTest, ResumingWithNoCheckpointDestroysNoModel) {
  train_to(2);
  fs::remove(job_.out / kCheckpointFile);
  fs::remove(job_.out / kPreviousCheckpointFile);
  const auto before = files_in(job_.out);
  EXPECT_THAT([&] { resume_to(4); }, is_refused_with("no checkpoint"));
  EXPECT_EQ(files_in(job_.out), before);
}

TEST_F(TrainerTest, ResumingLeavesAStrangersConfigAlone) {
  write("run/config.json", "{}");
  EXPECT_THAT([&] { resume_to(2); }, is_refused_with("differs"));
  EXPECT_THAT(files_in(job_.out), ElementsAre(testing::Pair("config.json", "{}")));
}

TEST_F(TrainerTest, ARunIsNeverOverwritten) {
  train_to(2);
  const auto before = files_in(job_.out);
  EXPECT_THAT([&] { train_to(4); }, is_refused_with("a run is already here", "--resume"));
  EXPECT_EQ(files_in(job_.out), before);
}

TEST_F(TrainerTest, AFolderOfOtherFilesIsLeftAlone) {
  write("run/notes.txt", "mine");
  EXPECT_THAT([&] { train_to(2); }, is_refused_with("other files"));
  EXPECT_THAT([&] { resume_to(2); }, is_refused_with("other files"));
  EXPECT_THAT(files_in(job_.out), ElementsAre(testing::Pair("notes.txt", "mine")));
}

TEST_F(TrainerTest, AFolderThatIsInUseIsRefused) {
  const RunFolder held(job_.out, false);
  EXPECT_THAT([&] { resume_to(2); }, is_refused_with("another `ocd train`"));
}

TEST_F(TrainerTest, BadInputLeavesNoFolderBehind) {
  job_.valid = write("valid.jsonl", R"({"audio_filepath": "missing.wav", "text": "a"})");
  EXPECT_THAT([&] { train_to(2); }, is_refused_with("missing.wav"));
  EXPECT_FALSE(fs::exists(job_.out));
}

TEST_F(TrainerTest, EmptyAudioEmptyTextsAndUnseenCharactersAreAllowed) {
  job_.train = write_speech("odd", {"", "ab", ""});
  job_.valid = write_speech("unseen", {"", "c"});
  train_to(6);
  EXPECT_THAT(metrics("loss"), testing::AllOf(testing::SizeIs(6), testing::Each(testing::Gt(0))));
}

TEST_F(TrainerTest, TheBestModelIsKeptWhenLaterOnesAreWorse) {
  // The validation texts are not what is said, so learning the task does them no good.
  job_.valid = write("valid.jsonl", R"({"audio_filepath": "train4.wav", "text": ""})");
  job_.recipe.train.validate_every = 5;
  train_to(100);
  const std::vector<double> steps = metrics("best", "step");
  const Checkpoint last = checkpoint();
  const Candidate best = last.best.value();
  ASSERT_LT(best.step, steps.back());
  EXPECT_EQ(errors_of_saved_model().characters.errors(), best.character_errors);

  const std::vector<float> saved = Model::read(job_.out).weights;
  job_.out = path("shorter");
  train_to(static_cast<int>(best.step));
  EXPECT_EQ(saved, checkpoint().model.weights);
}

TEST_F(TrainerTest, ALossThatIsNotFiniteStopsTheRunWithItsFilesIntact) {
  // Each update multiplies the weights by -99.
  job_.recipe.schedule.peak = 10;
  job_.recipe.adam.weight_decay = 10;
  job_.recipe.train.validate_every = job_.recipe.train.checkpoint_every = 1;
  EXPECT_THAT([&] { train_to(100); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("stopped being finite")));

  const auto finite = testing::Each(testing::Truly([](double x) { return std::isfinite(x); }));
  EXPECT_THAT(metrics("loss"), finite);
  EXPECT_EQ(metrics("loss", "step").back(), checkpoint().step);
  EXPECT_THAT(checkpoint().model.weights, finite);
  EXPECT_THAT(Model::read(job_.out).weights, finite);
}

TEST_F(TrainerTest, AComparisonTrainsEachLearnerWithEachSeedAndOnlyOnce) {
  job_.recipe.train.steps = 2;
  const ComparisonJob comparison{
      job_, {{"one", job_.recipe}, {"two", with_learner(job_.recipe, "mle")}}, 2, {job_.valid}};
  std::ostringstream out;
  Progress progress(out, 0);
  const ComparisonTable table = compare(comparison, progress);
  job_.out /= "two-seed2";
  EXPECT_EQ(checkpoint().model.recipe.seed, 2);
  EXPECT_EQ(checkpoint().model.recipe.learner_name, "mle");
  EXPECT_EQ(table.rows.at(1).results.at(0).at(1).rates.characters,
            errors_of_saved_model().characters);

  const auto before = files_in(job_.out);
  EXPECT_EQ(to_json_text(compare(comparison, progress)), to_json_text(table));
  EXPECT_EQ(files_in(job_.out), before);
}

TEST(ComparisonTable, GivesTheMeanAndTheSampleDeviationOverSeeds) {
  const auto seed = [](int word_errors, int character_errors) {
    return Evaluation{{{word_errors, 0, 0, 10}, {0, character_errors, 0, 100}}};
  };
  const ComparisonTable table{
      {"dev"}, {{"three", {{seed(1, 4), seed(2, 4), seed(6, 1)}}}, {"one", {{seed(5, 7)}}}}};
  EXPECT_EQ(to_markdown(table),
            "| Learner | dev CER % | dev WER % |\n"
            "|---|---|---|\n"
            "| three | 3.00 ± 1.73 | 30.00 ± 26.46 |\n"
            "| one | 7.00 | 50.00 |\n");
  auto json = nlohmann::json::parse(to_json_text(table));
  EXPECT_NEAR(json["three"]["dev"]["wer"]["deviation"].get<double>(), std::sqrt(0.07), 1e-12);
  EXPECT_EQ(json["three"]["dev"]["wer"]["seeds"].dump(), "[0.1,0.2,0.6]");
  EXPECT_TRUE(json["one"]["dev"]["wer"]["deviation"].is_null());
}

}  // namespace
}  // namespace ocd::test
