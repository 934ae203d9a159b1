#include "host/training/recipe.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "host/training/comparison.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

auto parsing(const char* json) {
  return [json] { parse_recipe(json); };
}

auto setting(const char* assignment) {
  return [assignment] { load_recipe("digits", {assignment}); };
}

using RecipeTest = FolderTest;

TEST_F(RecipeTest, ItsJsonGivesItBack) {
  const Recipe recipe = load_recipe(
      "digits", {"seed=2147483647", "precision=tf32", "strategy=general", "encoder.cell=gru",
                 "encoder.dropout=0.95", "learner.name=mle", "learner.roll_in=greedy",
                 "learner.beta_decay=0.999999999", "optimizer.clip=1e9", "features.hop_ms=12.5"});
  const std::string json = to_json_text(recipe);
  EXPECT_THAT(json, HasSubstr(R"("dropout": 0.95)"));

  const Recipe again = parse_recipe(json);
  EXPECT_THAT(differing_keys(again, recipe), IsEmpty());
  EXPECT_EQ(again.seed, 2147483647);
  EXPECT_EQ(again.precision, Precision::tf32);
  EXPECT_TRUE(again.model.general_only);
  EXPECT_EQ(again.model.encoder.cell, Cell::gru);
  EXPECT_EQ(again.learner.roll_in, RollIn::greedy);
  EXPECT_EQ(again.learner.target, Target::gold);
  EXPECT_EQ(again.learner.beta.factor, 0.999999999);
  EXPECT_EQ(again.features.hop_ms, 12.5);
}

TEST_F(RecipeTest, EachKeyThatTheHelpListsTakesItsDefault) {
  std::istringstream lines(describe_settings());
  std::vector<std::string> assignments;
  for (std::string key, value, help; lines >> key >> value && std::getline(lines, help);) {
    assignments.push_back(message(key, '=', value));
  }
  EXPECT_THAT(assignments, testing::Contains("learner.name=ocd"));
  EXPECT_THAT(differing_keys(load_recipe("digits", assignments), Recipe{}), IsEmpty());
}

TEST_F(RecipeTest, AnUnknownKeyIsRefused) {
  EXPECT_THAT(parsing(R"({"sead": 1})"), is_refused_with("unknown key", "sead"));
  EXPECT_THAT(parsing(R"({"train": {"step": 1}})"), is_refused_with("unknown key", "train.step"));
  EXPECT_THAT(parsing(R"({"trian": {}})"), is_refused_with("unknown key", "trian"));
  EXPECT_THAT(setting("train.step=1"), is_refused_with("--set", "train.step"));
}

TEST_F(RecipeTest, ABadValueNamesItsKeyAndWhatWasExpected) {
  EXPECT_THAT(setting("train.steps=0"), is_refused_with("train.steps", "from 1", "found 0"));
  EXPECT_THAT(setting("train.steps=1.5"), is_refused_with("train.steps", "whole", "1.5"));
  EXPECT_THAT(setting("train.steps=1e12"), is_refused_with("train.steps"));
  EXPECT_THAT(setting("train.steps="), is_refused_with("train.steps"));
  EXPECT_THAT(setting("encoder.dropout=nan"), is_refused_with("encoder.dropout", "nan"));
  EXPECT_THAT(setting("encoder.dropout=1"), is_refused_with("encoder.dropout"));
  EXPECT_THAT(setting("learner.name=ctc"), is_refused_with("learner.name", "ocd, mle", "ctc"));
  EXPECT_THAT(setting("seed"), is_refused_with("KEY=VALUE"));
  EXPECT_THAT(parsing(R"({"seed": "1"})"), is_refused_with("seed"));
  EXPECT_THAT(parsing(R"({"seed": null})"), is_refused_with("seed"));
  EXPECT_THAT(parsing(R"({"precision": 16})"), is_refused_with("precision", "bf16"));
}

TEST_F(RecipeTest, WhatIsNotARecipeIsRefused) {
  EXPECT_THAT(parsing(""), is_refused_with("not valid JSON"));
  EXPECT_THAT(parsing("[1]"), is_refused_with("expected a JSON object"));
  EXPECT_THAT(parsing(R"({"a": {"b": {"c": {"d": 1}}}})"), is_refused_with("two deep"));
  EXPECT_THAT([&] { load_recipe(write("cut.json", "{\n\"seed\":"), {}); },
              is_refused_with("cut.json", "line 2"));
  EXPECT_THAT([] { load_recipe("digts", {}); }, is_refused_with("digts", "digits"));
}

TEST_F(RecipeTest, AFileFromWindowsIsRead) {
  const auto file = write("r.json", "\xEF\xBB\xBF{\r\n  \"seed\": 5 // lucky\r\n}\r\n");
  EXPECT_EQ(load_recipe(file, {}).seed, 5);
}

TEST_F(RecipeTest, TheLastSettingOfAKeyWinsAndOrderIsOtherwiseFree) {
  EXPECT_EQ(load_recipe("digits", {"seed=3", "seed=4"}).seed, 4);
  const Recipe one = load_recipe("digits", {"learner.roll_in=greedy", "learner.name=mle"});
  const Recipe other = load_recipe("digits", {"learner.name=mle", "learner.roll_in=greedy"});
  EXPECT_THAT(differing_keys(one, other), IsEmpty());
  EXPECT_EQ(one.learner.roll_in, RollIn::greedy);
}

TEST_F(RecipeTest, SettingTheNameSwitchesEvenAResolvedConfig) {
  const Recipe ocd = load_recipe("digits", {"learner.name=ocd"});
  EXPECT_EQ(ocd.learner.roll_in, RollIn::sample);
  EXPECT_EQ(ocd.learner.target, Target::optimal);

  const Recipe mle = load_recipe(write("config.json", to_json_text(ocd)), {"learner.name=MLE"});
  EXPECT_EQ(mle.learner.roll_in, RollIn::reference);
  EXPECT_EQ(mle.learner.target, Target::gold);
  EXPECT_THAT(differing_keys(ocd, mle),
              ElementsAre("learner.name", "learner.roll_in", "learner.target"));
}

TEST_F(RecipeTest, EachPresetIsItsRowOfTheTable) {
  const auto row = [](const std::string& name) {
    const Recipe recipe = load_recipe("digits", {"learner.name=" + name});
    EXPECT_THAT(differing_keys(parse_recipe(to_json_text(recipe)), recipe), IsEmpty());
    const Learner& learner = recipe.learner;
    EXPECT_EQ(learner.roll_in, RollIn::sample);
    return std::tuple(learner.expert, learner.target, learner.beta_at(1), learner.beta_at(1 << 30));
  };
  using testing::FieldsAre;
  EXPECT_THAT(row("scheduled-sampling"), FieldsAre(Expert::gold, Target::gold, 1, 0.45F));
  EXPECT_THAT(row("dagger"), FieldsAre(Expert::likeliest, Target::likeliest, 1, 0));
  EXPECT_THAT(row("oct"), FieldsAre(Expert::any, Target::same_words, 0, 0));
  EXPECT_THAT(row("policy-gradient"), FieldsAre(Expert::any, Target::reward, 0, 0));
}

TEST_F(RecipeTest, APresetsScheduleComesAndGoesWithIt) {
  const Recipe dagger = load_recipe("digits", {"learner.beta=0.5", "learner.name=dagger"});
  const auto config = write("config.json", to_json_text(dagger));
  EXPECT_EQ(load_recipe(config, {"learner.name=dagger"}).learner.beta.start, 0.5F);
  EXPECT_THAT(differing_keys(load_recipe(config, {"learner.name=ocd"}), load_recipe("digits", {})),
              IsEmpty());
}

TEST_F(RecipeTest, KeysThatCannotWorkTogetherAreRefused) {
  const auto policy_gradient_with = [](const char* assignment) {
    return [assignment] { load_recipe("digits", {"learner.name=policy-gradient", assignment}); };
  };
  for (const char* assignment :
       {"learner.roll_in=greedy", "learner.beta=0.1", "learner.aggregate=1"}) {
    EXPECT_THAT(policy_gradient_with(assignment), is_refused_with("fresh samples")) << assignment;
  }
  EXPECT_THAT(policy_gradient_with("learner.samples=1"), is_refused_with("learner.samples", "2"));
  EXPECT_THAT(setting("learner.target=reward"), is_refused_with("is ocd", "policy-gradient"));
  EXPECT_THAT(setting("encoder.convolutions=1"), is_refused_with("features.stack=1", "found 6"));
  EXPECT_THAT(setting("encoder.conv_lstm=1"), is_refused_with("features.stack=1"));
}

constexpr const char* kWithVariants = R"({"seed": 5, "compare": {
    "smooth": {"learner.name": "mle", "learner.smoothing": 0.1, "train.steps": 9},
    "plain": {}}})";

std::vector<std::string> names_of(const std::vector<Contender>& contenders) {
  std::vector<std::string> names;
  std::ranges::transform(contenders, std::back_inserter(names), &Contender::name);
  return names;
}

TEST_F(RecipeTest, VariantsComeInTheirOrderAndLeaveTheRecipeAlone) {
  const auto file = write("r.json", kWithVariants);
  using testing::FieldsAre;
  EXPECT_THAT(
      load_variants(file),
      ElementsAre(FieldsAre("smooth", ElementsAre("learner.name=mle", "learner.smoothing=0.1",
                                                  "train.steps=9")),
                  FieldsAre("plain", IsEmpty())));
  EXPECT_THAT(differing_keys(load_recipe(file, {}), Recipe{}), ElementsAre("seed"));
  EXPECT_THAT([&] { load_variants(write("bad.json", R"({"compare": {"a": 1}})")); },
              is_refused_with("bad.json", "compare", "expected names"));
}

TEST_F(RecipeTest, ContendersAreTheNamedOnesOrElseTheVariantsOrElseTheLearners) {
  const auto file = write("r.json", kWithVariants);
  const std::vector<Contender> named = load_contenders(file, {"oct", "smooth"}, {"train.steps=3"});
  ASSERT_THAT(names_of(named), ElementsAre("oct", "smooth"));
  EXPECT_EQ(named[0].recipe.learner.target, Target::same_words);
  EXPECT_EQ(named[1].recipe.learner.smoothing, 0.1F);
  EXPECT_EQ(named[1].recipe.seed, 5);
  EXPECT_EQ(named[1].recipe.train.steps, 3);
  EXPECT_THAT(names_of(load_contenders(file, {}, {})), ElementsAre("smooth", "plain"));
  EXPECT_THAT(names_of(load_contenders(write("bare.json", "{}"), {}, {})),
              ElementsAre("ocd", "mle", "scheduled-sampling", "dagger", "oct", "policy-gradient"));
}

TEST_F(RecipeTest, ARowIsTheLearnerThatItIsNamedFor) {
  const auto file = write("r.json", R"({"learner": {"roll_in": "greedy"},
                                        "compare": {"mle": {"learner.smoothing": 0.1}}})");
  const std::vector<Contender> rows = load_contenders(file, {"mle", "ocd"}, {});
  EXPECT_EQ(rows[0].recipe.learner.target, Target::gold);
  EXPECT_EQ(rows[0].recipe.learner.smoothing, 0.1F);
  EXPECT_EQ(rows[1].recipe.learner.roll_in, RollIn::greedy);
  EXPECT_THAT([&] { load_contenders(file, {}, {"learner.roll_in=greedy"}); },
              is_refused_with("every row"));
}

TEST_F(RecipeTest, RenamingTheLearnerOfAConfigIsRefusedButAStoredOneStillParses) {
  Recipe renamed = load_recipe("digits", {"learner.roll_in=greedy"});
  for (const LearnerPreset& preset : std::span(kLearnerPresets).subspan(1)) {
    renamed.learner_name = preset.name;
    const std::string config = to_json_text(renamed);
    EXPECT_THAT([&] { load_recipe(write("config.json", config), {}); },
                is_refused_with("make it ocd"));
    EXPECT_EQ(parse_recipe(config).learner_name, preset.name);
  }
}

TEST_F(RecipeTest, ABadContenderIsNamed) {
  const auto naming = [](const std::vector<std::string>& names) {
    return [names] { load_contenders("digits", names, {}); };
  };
  EXPECT_THAT(naming({"ocd", "ocd"}), is_refused_with("ocd", "twice"));
  EXPECT_THAT(naming({"ctc"}), is_refused_with("ctc", "mle"));
  EXPECT_THAT(naming({"../ocd"}), is_refused_with("../ocd", "letters"));
}

}  // namespace
}  // namespace ocd::test
