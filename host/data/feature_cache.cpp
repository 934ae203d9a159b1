// The builder of NAME.features holds a lock on NAME.lock. It writes a file with no name, which the
// system frees if the process dies, and names it once it is whole. Where the file system cannot do
// that, it writes NAME.partial, and the next user of the cache removes one that is abandoned.
#include "host/data/feature_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cstdlib>
#include <ios>
#include <string_view>

#include "host/common/error.hpp"
#include "host/data/kaldi_archive.hpp"

namespace ocd {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
constexpr const char* kPartial = ".partial";
constexpr const char* kLock = ".lock";

fs::path cache_folder() {
  for (const auto& [variable, below] :
       {std::pair{"OCD_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/ocd"}, {"HOME", "/.cache/ocd"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') {
      return message(value, below);
    }
  }
  throw InputError("there is no home folder in which to cache features; set OCD_CACHE_DIR");
}

/// The parts are kept apart, and numbers are kept exactly.
template <class... Parts>
std::uint64_t hash_of(const Parts&... parts) {
  return std::hash<std::string>()((message(std::hexfloat, parts, '\0') + ...));
}

std::uint64_t key_of(const Utterance& utterance) {
  const fs::path path =
      utterance.features.empty() ? utterance.audio : kaldi_archive_path(utterance.features);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    const std::string reason = std::generic_category().message(errno);
    throw InputError(utterance.origin, ": cannot read ", path.string(), ": ", reason);
  }
  const fs::path place_in_archive = fs::path(utterance.features).filename();
  return hash_of(fs::weakly_canonical(path), status.st_size, status.st_mtim.tv_sec,
                 status.st_mtim.tv_nsec, place_in_archive, utterance.offset,
                 utterance.duration.value_or(-1));
}

std::uint64_t key_of(const std::vector<Utterance>& utterances) {
  std::vector<std::uint64_t> keys(utterances.size());
  run_jobs(keys.size(), [&](std::size_t i) { keys[i] = key_of(utterances[i]); });
  return hash_of(
      std::string_view(reinterpret_cast<const char*>(keys.data()), keys.size() * sizeof(keys[0])));
}

fs::path with_extension(fs::path path, const char* extension) {
  return path.replace_extension(extension);
}

void remove_if_possible(const fs::path& path) {
  unlink(path.c_str());
}

void remove_abandoned_builds(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.extension() == kPartial && path.filename().string().starts_with("ocd-")) {
      const Descriptor lock(open(with_extension(path, kLock).c_str(), O_RDWR | O_CLOEXEC));
      if (lock.is_open() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) {
        remove_if_possible(path);
      }
    }
  }
}

Descriptor wait_for_lock(const fs::path& path) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kPrivate));
  check_system_call(lock.is_open());
  // On a file system with no locks both processes build, each in a file that it created.
  TEMP_FAILURE_RETRY(flock(lock.get(), LOCK_EX));
  return lock;
}

std::optional<FeatureSet> load(const fs::path& path, const FeatureSet::Contents& contents) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.is_open() ? FeatureSet::read(file, contents) : std::nullopt;
}

FeatureSet build(const fs::path& path, const FeatureSet::Contents& contents,
                 const FeatureSet::Source& source, const ProgressCallback& progress) {
  const fs::path partial = with_extension(path, kPartial);
  remove_if_possible(path);  // The disk may not have room for both.
  remove_if_possible(partial);
  const int nameless = open(path.parent_path().c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, kPrivate);
  const Descriptor file(
      nameless >= 0 ? nameless
                    : open(partial.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, kPrivate));
  check_system_call(file.is_open());
  try {
    FeatureSet features = FeatureSet::write(file, contents, source, progress);
    check_system_call(fsync(file.get()) == 0);
    const int result = nameless >= 0 ? linkat(AT_FDCWD, message("/proc/self/fd/", nameless).c_str(),
                                              AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW)
                                     : rename(partial.c_str(), path.c_str());
    // These two mean that a builder without a lock got there first.
    check_system_call(result == 0 || errno == EEXIST || errno == ENOENT);
    return features;
  } catch (...) {
    remove_if_possible(partial);
    throw;
  }
}

}  // namespace

FeatureSet cached_features(const fs::path& manifest, const std::vector<Utterance>& utterances,
                           const FeatureOptions& options, const ProgressCallback& progress) {
  const FeatureSet::Source source = feature_source(utterances, options);
  const FeatureSet::Contents contents{utterances.size(), options.mel_bins, key_of(utterances)};
  const auto& [sample_rate, mel_bins, window_ms, hop_ms] = options;  // A new option must join in.
  const std::uint64_t name = hash_of(fs::weakly_canonical(fs::absolute(manifest)), sample_rate,
                                     mel_bins, window_ms, hop_ms);
  const fs::path folder = cache_folder();
  const fs::path path = folder / message("ocd-", manifest.stem().string().substr(0, 64), '-',
                                         std::hex, name, ".features");
  try {
    if (fs::create_directories(folder)) {
      fs::permissions(folder, fs::perms::owner_all);
    }
    remove_abandoned_builds(folder);
    if (std::optional<FeatureSet> features = load(path, contents)) {
      return *std::move(features);
    }
    const Descriptor lock = wait_for_lock(with_extension(path, kLock));
    std::optional<FeatureSet> built_meanwhile = load(path, contents);
    return built_meanwhile ? *std::move(built_meanwhile) : build(path, contents, source, progress);
  } catch (const std::system_error& error) {
    throw std::runtime_error(
        message("cannot cache features in ", folder.string(), ": ", error.code().message(),
                "; set OCD_CACHE_DIR to a folder that is writable and has room"));
  }
}

}  // namespace ocd
