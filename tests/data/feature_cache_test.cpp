#include "host/data/feature_cache.hpp"

#include <sys/resource.h>

#include <csignal>
#include <future>

#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

using testing::ElementsAreArray;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

class FeatureCache : public FolderTest {
 protected:
  void SetUp() override {
    FolderTest::SetUp();
    utterances_ = {{.audio = write_sound("a.wav", tone(440, 16000, 8000), 16000)},
                   {.audio = path("a.wav"), .duration = 0.01},
                   {.audio = write_sound("b.wav", tone(880, 16000, 4000), 16000), .origin = "m:3"}};
  }

  /// Whether the features had to be built. Either way, they must be those computed afresh.
  bool builds(const FeatureOptions& options = {}, const char* manifest = "train.jsonl") const {
    bool built = false;
    const FeatureSet cached =
        cached_features(path(manifest), utterances_, options, [&](std::size_t) { built = true; });
    const FeatureSet fresh = compute_features(utterances_, options);
    EXPECT_EQ(cached.size(), fresh.size());
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      std::vector<float> values(cached.frames(i) * cached.bins());
      cached.copy(i, values.data());
      EXPECT_THAT(values, ElementsAreArray(fresh[i].begin(), fresh[i].end()));
      EXPECT_EQ(cached.sums(i), fresh.sums(i));
    }
    return built;
  }

  /// The files that take up space.
  std::vector<fs::path> files(const char* folder = "cache") const {
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry : fs::directory_iterator(path(folder))) {
      if (entry.file_size() > 0) {
        found.push_back(entry.path());
      }
    }
    return found;
  }

  std::vector<Utterance> utterances_;
};

TEST_F(FeatureCache, KeepsOnePrivateFileForEachManifestAndOptions) {
  EXPECT_TRUE(builds());
  EXPECT_TRUE(builds({.hop_ms = 10.0000001}));
  EXPECT_TRUE(builds({}, "other/train.jsonl"));
  EXPECT_FALSE(builds({}, "other/../train.jsonl"));
  ASSERT_THAT(files(), SizeIs(3));
  EXPECT_EQ(fs::status(path("cache")).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files()[0]).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(FeatureCache, IsReplacedWhenTheAudioOrTheListChanges) {
  builds();
  const fs::file_time_type time = fs::last_write_time(path("b.wav"));
  fs::last_write_time(write_sound("b.wav", tone(880, 16000, 5000), 16000), time);
  EXPECT_TRUE(builds()) << "size";
  fs::last_write_time(write_sound("b.wav", tone(220, 16000, 5000), 16000),
                      time + std::chrono::seconds(2));
  EXPECT_TRUE(builds()) << "time";
  utterances_[0].offset = 0.1;
  EXPECT_TRUE(builds()) << "offset";
  utterances_[0].duration = 0.2;
  EXPECT_TRUE(builds()) << "duration";
  std::swap(utterances_[0], utterances_[2]);
  EXPECT_TRUE(builds()) << "order";
  utterances_[0].text = "new";
  EXPECT_FALSE(builds()) << "text";
  EXPECT_THAT(files(), SizeIs(1));
}

TEST_F(FeatureCache, FollowsAKaldiArchive) {
  const std::string archive = write("a.ark", "a [\n1 2 ]\nb [\n3 4 ]\n");
  utterances_ = {{.features = archive + ":2"}};
  EXPECT_TRUE(builds({.mel_bins = 2}));
  EXPECT_FALSE(builds({.mel_bins = 2}));
  write("a.ark", "a [\n5 6 ]\nb [\n7 8.5 ]\n");
  EXPECT_TRUE(builds({.mel_bins = 2}));
  utterances_[0].features = archive + ":12";
  EXPECT_TRUE(builds({.mel_bins = 2}));
}

TEST_F(FeatureCache, IsReplacedWhenDamaged) {
  builds();
  const fs::path file = files().at(0);
  for (const std::uintmax_t size : {fs::file_size(file) - 4, std::uintmax_t{3}}) {
    fs::resize_file(file, size);
    EXPECT_TRUE(builds()) << "cut to " << size;
  }
  for (const int offset : {0, 48}) {  // The version, and the first count of frames.
    std::fstream(file).seekp(offset) << "damaged";
    EXPECT_TRUE(builds()) << "at " << offset;
  }
}

TEST_F(FeatureCache, OutlivesAudioThatGoesMissing) {
  builds();
  fs::rename(path("b.wav"), path("away"));
  EXPECT_THAT([&] { builds(); }, is_refused_with("m:3: ", "b.wav"));
  fs::rename(path("away"), path("b.wav"));
  EXPECT_FALSE(builds());
}

TEST_F(FeatureCache, IsBuiltOnceByTwoUsersAtOnce) {
  std::future<bool> second;
  cached_features(path("train.jsonl"), utterances_, {}, [&](std::size_t done) {
    if (done == 1) {
      second = std::async(std::launch::async, [&] { return builds(); });
      EXPECT_EQ(second.wait_for(std::chrono::milliseconds(100)), std::future_status::timeout);
    }
  });
  EXPECT_FALSE(second.get());
}

TEST_F(FeatureCache, RemovesAnAbandonedBuild) {
  builds();
  write(files().at(0).replace_extension(".partial"), "half");
  const fs::path foreign = write("cache/download.partial", "half");
  builds();
  EXPECT_THAT(files(), SizeIs(2));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(FeatureCache, NamesItsVariableWhenItCannotWrite) {
  const auto names_the_variable = ThrowsMessage<std::runtime_error>(HasSubstr("OCD_CACHE_DIR"));
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full_disk{4096, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full_disk);
  const bool refused = testing::Matches(names_the_variable)([&] { builds(); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  EXPECT_THAT(files(), IsEmpty());

  setenv("OCD_CACHE_DIR", (path("a.wav") / "cache").c_str(), 1);
  EXPECT_THAT([&] { builds(); }, names_the_variable);
}

TEST_F(FeatureCache, DefaultsToTheUsersCacheFolder) {
  setenv("OCD_CACHE_DIR", "", 1);
  setenv("XDG_CACHE_HOME", path("xdg").c_str(), 1);
  builds();
  unsetenv("XDG_CACHE_HOME");
  EXPECT_THAT(files("xdg/ocd"), SizeIs(1));
}

}  // namespace
}  // namespace ocd
