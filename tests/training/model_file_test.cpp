#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "host/common/files.hpp"
#include "tests/data/fixtures.hpp"
#include "tests/training/tiny_task.hpp"

namespace ocd::test {
namespace {

class ModelFileTest : public FolderTest {
 protected:
  std::string bytes_of(const Model& model) const {
    model.to_tensors().write(path(kModelFile));
    return read_file(path(kModelFile));
  }

  auto reading(const std::string& bytes) const {
    return [file = write("damaged.safetensors", bytes)] { Model::read(file); };
  }

  /// The two texts are equally long, so that the header keeps its size.
  auto reading_with(std::string_view good, std::string_view bad) const {
    std::string bytes = bytes_of(untrained_model());
    return reading(bytes.replace(bytes.find(good), good.size(), bad));
  }
};

TEST_F(ModelFileTest, GivesTheModelBackFromTheFileOrItsFolder) {
  Recipe recipe = tiny_recipe();
  recipe.model.decoder.attention = Attention::additive;  // Its filter is an empty tensor.
  const Model model = untrained_model(recipe);
  const std::string bytes = bytes_of(model);
  for (const auto& source : {path(kModelFile), path(kModelFile).parent_path()}) {
    const Model again = Model::read(source);
    EXPECT_THAT(differing_keys(again.recipe, recipe), testing::IsEmpty());
    EXPECT_EQ(again.vocabulary.tokens(), model.vocabulary.tokens());
    EXPECT_EQ(again.statistics.mean, model.statistics.mean);
    EXPECT_EQ(again.statistics.inverse_deviation, model.statistics.inverse_deviation);
    EXPECT_EQ(again.weights, model.weights);
    EXPECT_EQ(bytes_of(again), bytes);
  }
}

TEST_F(ModelFileTest, AFileCutAnywhereIsRefused) {
  const std::string bytes = bytes_of(untrained_model());
  for (const std::size_t size : {0UL, 3UL, 8UL, 100UL, bytes.size() / 2, bytes.size() - 1}) {
    EXPECT_THAT(reading(bytes.substr(0, size)), is_refused_with("damaged.safetensors", "cut short"))
        << size;
  }
}

TEST_F(ModelFileTest, DamageToTheHeaderIsNamed) {
  EXPECT_THAT(reading_with("{", "?"), is_refused_with("header is damaged"));
  EXPECT_THAT(reading_with("F32", "I32"), is_refused_with("fp32"));
  EXPECT_THAT(reading_with(R"("format_version":"1")", R"("format_version":"9")"),
              is_refused_with("version 9", "newer"));
  EXPECT_THAT(reading_with("__metadata__", "__metadatum_"), is_refused_with("did not write it"));
  EXPECT_THAT(reading_with("decoder.bias", "decoder.bIas"),
              is_refused_with("decoder.bias", "no such tensor"));
  EXPECT_THAT(reading_with(R"(\"hidden\": 16)", R"(\"hidden\": 17)"),
              is_refused_with("encoder.0.weight_ih", "expected shape"));
  EXPECT_THAT(reading_with(R"([\"</s>\")", R"({\"</s>\")"), is_refused_with("vocabulary"));
}

TEST_F(ModelFileTest, WhatIsNoModelIsRefused) {
  EXPECT_THAT(reading("RIFF....WAVEfmt "), is_refused_with("not a safetensors file"));
  EXPECT_THAT([&] { Model::read(path("nowhere")); }, is_refused_with("nowhere", kModelFile));
}

}  // namespace
}  // namespace ocd::test
