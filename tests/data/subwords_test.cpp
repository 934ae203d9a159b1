#include "host/data/vocabulary.hpp"
#include "tests/data/fixtures.hpp"

#if OCD_WITH_SENTENCEPIECE
#include <sentencepiece_trainer.h>
#endif

namespace ocd {
namespace {

TEST(Vocabulary, ListsTheCharactersThatItCannotWrite) {
  const Vocabulary vocabulary = Vocabulary::of_characters({"ab"});
  EXPECT_EQ(vocabulary.unwritable({"zaz", "e\u0301c"}), "cz\u00E9");
  EXPECT_EQ(vocabulary.subword_model(), "");
}

#if OCD_WITH_SENTENCEPIECE

class TrainedSubwords : public testing::TestWithParam<SubwordKind> {
 protected:
  static Vocabulary train(const std::vector<std::string>& texts, int size) {
    return Vocabulary::train_subwords(texts, size, GetParam());
  }
};

TEST_P(TrainedSubwords, WriteEveryTrainingTextExactly) {
  std::string long_text = "Q";
  while (long_text.size() < 10'000) {
    long_text += " the cat sat";
  }
  const std::vector<std::string> texts{long_text, "", "\uFB01 \u00BD \uFF21 x\u00B2 \u200B\uFFFD",
                                       "<unk> </s> <unknown piece>", "\u65E5\u672C"};
  const Vocabulary vocabulary = train(texts, 40);
  for (const std::string& text : texts) {
    EXPECT_EQ(vocabulary.decode(vocabulary.encode(text)), text);
  }
}

TEST_P(TrainedSubwords, AreQuietRepeatableAndRestoredFromTheirModel) {
  const std::vector<std::string> texts{"the cat sat on the mat", "that cat ate the oats", "a hat"};
  testing::internal::CaptureStderr();
  const Vocabulary vocabulary = train(texts, 14);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(vocabulary.size(), 14);
  EXPECT_LT(vocabulary.encode(texts[0]).size(), texts[0].size());
  EXPECT_EQ(train(texts, 14).subword_model(), vocabulary.subword_model());
  EXPECT_EQ(Vocabulary::of_subwords(vocabulary.subword_model()).tokens(), vocabulary.tokens());
}

TEST_P(TrainedSubwords, AreAsManyAsTheTextsSupport) {
  EXPECT_THAT(train({"a"}, 1000).size(), testing::AnyOf(3, 4));
  EXPECT_EQ(train({"ab ba"}, 4).size(), 4);
  EXPECT_THAT([] { train({"ab ba"}, 3); }, is_refused_with("3 subwords", "need 4"));
  EXPECT_THAT([] { train({"", " "}, 10); }, is_refused_with("empty"));
}

TEST_P(TrainedSubwords, RefuseWhatTheyCannotWrite) {
  const Vocabulary vocabulary = train({"ab ba"}, 10);
  EXPECT_THAT([&] { vocabulary.encode("a z"); }, is_refused_with("\"z\""));
  EXPECT_THAT([&] { vocabulary.encode("a</s>"); }, is_refused_with("</s>"));
  EXPECT_EQ(vocabulary.unwritable({"azy b", "y"}), "yz");
  EXPECT_THAT([] { train({"a\u2581b"}, 10); }, is_refused_with("\u2581"));
  EXPECT_THAT([] { train({std::string(70'000, 'a')}, 10); }, is_refused_with("70000"));
}

INSTANTIATE_TEST_SUITE_P(Kinds, TrainedSubwords,
                         testing::Values(SubwordKind::bpe, SubwordKind::unigram));

using UsersSubwords = FolderTest;

TEST_F(UsersSubwords, LoseTheirSpecialPiecesWhereverThoseAre) {
  const auto load = [&](std::unordered_map<std::string, std::string> settings) {
    settings.insert(
        {{"input", write("text", "aaaa b\n")}, {"model_type", "char"}, {"minloglevel", "2"}});
    std::string model;
    const auto status = sentencepiece::SentencePieceTrainer::Train(settings, nullptr, &model);
    EXPECT_TRUE(status.ok()) << status.message();
    return Vocabulary::of_subwords(model);
  };
  const Vocabulary moved =
      load({{"pad_id", "0"}, {"eos_id", "2"}, {"bos_id", "-1"}, {"unk_id", "4"}});
  EXPECT_THAT(moved.tokens(), testing::ElementsAre("</s>", "a", "\u2581", "b"));
  EXPECT_THAT(moved.encode("a b"), testing::ElementsAre(2, 1, 2, 3));

  const Vocabulary bytes = load({{"byte_fallback", "true"}});
  EXPECT_EQ(bytes.decode(bytes.encode("a \u00E9")), "a \u00E9");
  EXPECT_EQ(bytes.decode(std::vector{1 + 0x00, 1 + 0xC3}), "\uFFFD");
}

TEST_F(UsersSubwords, MustBeAModel) {
  for (const char* bytes : {"", "<unk>\t0\n"}) {
    EXPECT_THAT([&] { Vocabulary::of_subwords(bytes); }, is_refused_with("not a SentencePiece"));
  }
}

#else

TEST(Subwords, SayWhatToInstall) {
  EXPECT_THAT([] { Vocabulary::of_subwords(""); }, is_refused_with("libsentencepiece-dev"));
  EXPECT_THAT([] { Vocabulary::train_subwords({"a"}, 9, SubwordKind::bpe); },
              is_refused_with("libsentencepiece-dev"));
}

#endif

}  // namespace
}  // namespace ocd
