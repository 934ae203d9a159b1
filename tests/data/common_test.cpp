#include <chrono>
#include <numeric>
#include <system_error>
#include <thread>

#include "host/common/files.hpp"
#include "host/common/jobs.hpp"
#include "tests/data/fixtures.hpp"

namespace ocd {
namespace {

using testing::Each;
using Files = FolderTest;

TEST_F(Files, AtomicWriteReplacesTheBytesAndLeavesNothingElse) {
  const auto file = write("a", "old");
  for (const std::string& bytes : {std::string(200'000, '\0') + "\r\n\xFF", std::string()}) {
    write_file_atomically(file, bytes);
    EXPECT_EQ(read_file(file), bytes);
  }
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(path(""))), 1);
}

TEST_F(Files, FailedWriteLeavesNothingBehind) {
  const auto occupant = write("folder/a", "old");
  EXPECT_THROW(write_file_atomically(path("folder"), "new"), std::system_error);
  EXPECT_EQ(read_file(occupant), "old");
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(path(""))), 1);
}

TEST_F(Files, UnreadableFileIsNamedWithTheCause) {
  EXPECT_THAT([&] { read_file(path("absent")); }, is_refused_with("absent", "No such file"));
  EXPECT_THAT([&] { read_file(path("folder/")); }, is_refused_with("folder", "directory"));
}

TEST(Jobs, EachRunsOnceAndProgressCountsUp) {
  std::vector<int> runs(100);
  std::vector<std::size_t> reports;
  run_jobs(
      runs.size(), [&](std::size_t i) { ++runs[i]; },
      [&](std::size_t done) { reports.push_back(done); });

  std::vector<std::size_t> expected(runs.size());
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_THAT(runs, Each(1));
  EXPECT_EQ(reports, expected);
}

TEST(Jobs, FirstFailureInOrderWinsEvenIfItComesLate) {
  const auto job = [](std::size_t i) {
    if (i == 3) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (i >= 3) {
      throw InputError("job ", i, " failed");
    }
  };
  EXPECT_THAT([&] { run_jobs(50, job); }, is_refused_with("job 3 failed"));
}

}  // namespace
}  // namespace ocd
