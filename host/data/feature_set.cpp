// The file, in the machine's byte order:
//
//   Header
//   Extent[utterances]
//   double[utterances, 2, bins]   sums and sums of squares
//   float[frames, bins]           for each utterance, in the order in which they were finished
#include "host/data/feature_set.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

namespace ocd {
namespace {

/// A page fault also maps its neighbours, but none beyond the reach of one page table.
constexpr std::uintptr_t kPageTableBytes = 2 << 20;
/// Linux cuts a request to read ahead down to the disk's limit, which may be as low as this.
constexpr std::int64_t kReadAheadBytes = 128 << 10;

struct Header {
  std::uint64_t version = 1;  ///< Raise it when the layout or the filterbank's values change.
  std::uint64_t key = 0;
  std::uint64_t utterances = 0;
  std::int64_t bins = 0;
  std::int64_t file_bytes = 0;

  bool operator==(const Header&) const = default;
};

std::int64_t size_of(const Descriptor& file) {
  struct stat status{};
  check_system_call(fstat(file.get(), &status) == 0);
  return status.st_size;
}

Header header_of(const Descriptor& file, const FeatureSet::Contents& contents) {
  return {.key = contents.key,
          .utterances = contents.utterances,
          .bins = contents.bins,
          .file_bytes = size_of(file)};
}

/// Repeats pread() or pwrite(), which may stop short, until all the bytes have gone.
template <class Call, class Byte>
void transfer(Call call, const Descriptor& file, std::span<Byte> bytes, std::int64_t offset) {
  while (!bytes.empty()) {
    errno = EIO;  // For a file that ends too soon.
    const ssize_t count = TEMP_FAILURE_RETRY(call(file.get(), bytes.data(), bytes.size(), offset));
    check_system_call(count > 0);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

template <class Item>
void write_at(const Descriptor& file, std::int64_t offset, const std::vector<Item>& items) {
  transfer(pwrite, file, std::as_bytes(std::span(items)), offset);
}

template <class Item>
std::vector<Item> read_at(const Descriptor& file, std::int64_t offset, std::size_t count) {
  std::vector<Item> items(count);
  transfer(pread, file, std::as_writable_bytes(std::span(items)), offset);
  return items;
}

std::vector<double> sums_of(const std::vector<float>& values, int bins) {
  std::vector<double> sums(2 * bins);
  for (std::size_t start = 0; start < values.size(); start += bins) {
    for (int bin = 0; bin < bins; ++bin) {
      const double value = values[start + bin];
      sums[bin] += value;
      sums[bins + bin] += value * value;
    }
  }
  return sums;
}

}  // namespace

/// Offsets and sizes in bytes.
struct FeatureSet::Layout {
  static constexpr std::int64_t kExtents = sizeof(Header);

  std::size_t utterances;
  int bins;

  std::int64_t sums(std::size_t utterance) const {
    return kExtents + utterances * sizeof(Extent) + utterance * 2 * bins * sizeof(double);
  }
  std::int64_t first_frame() const { return sums(utterances); }
  std::int64_t frame_bytes() const { return bins * sizeof(float); }
};

class FeatureSet::Mapping {
 public:
  explicit Mapping(const Descriptor& file)
      : file_(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)),
        size_(size_of(file)),
        bytes_(static_cast<char*>(mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.get(), 0))) {
    check_system_call(bytes_ != MAP_FAILED);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(bytes_, size_); }

  const Descriptor& file() const { return file_; }
  const char* bytes() const { return bytes_; }

  /// Unmaps all that reading `values` may have mapped. The pages stay in the system's cache, so a
  /// thread that is reading one only faults again.
  void release(std::span<const float> values) const {
    const auto base = reinterpret_cast<std::uintptr_t>(bytes_);
    const auto start = reinterpret_cast<std::uintptr_t>(values.data());
    const std::uintptr_t first = std::max(base, start & ~(kPageTableBytes - 1));
    const std::uintptr_t end =
        std::min(base + size_, ((start + values.size_bytes()) | (kPageTableBytes - 1)) + 1);
    madvise(bytes_ + (first - base), end - first, MADV_DONTNEED);
  }

 private:
  Descriptor file_;
  std::size_t size_;
  char* bytes_;
};

FeatureSet::FeatureSet(const Descriptor& file, int bins, std::vector<Extent> extents)
    : bins_(bins), extents_(std::move(extents)), mapping_(std::make_shared<Mapping>(file)) {}

FeatureSet::FeatureSet(int bins, const std::vector<std::vector<float>>& utterances) {
  const Descriptor file(memfd_create("features", MFD_CLOEXEC));
  check_system_call(file.is_open());
  *this = write(file, {utterances.size(), bins}, [&](std::size_t i) { return utterances[i]; });
}

FeatureSet FeatureSet::write(const Descriptor& file, const Contents& contents, const Source& source,
                             const ProgressCallback& progress) {
  const Layout layout{contents.utterances, contents.bins};
  std::vector<Extent> extents(contents.utterances);
  std::atomic<std::int64_t> end = layout.first_frame();
  const auto job = [&](std::size_t i) {
    const std::vector<float> values = source(i);
    const std::int64_t frames = std::ssize(values) / contents.bins;
    extents[i] = {end.fetch_add(frames * layout.frame_bytes()), frames};
    write_at(file, extents[i].offset, values);
    write_at(file, layout.sums(i), sums_of(values, contents.bins));
  };
  run_jobs(contents.utterances, job, progress);
  write_at(file, Layout::kExtents, extents);
  check_system_call(ftruncate(file.get(), end) == 0);
  write_at(file, 0, std::vector{header_of(file, contents)});
  return {file, contents.bins, std::move(extents)};
}

std::optional<FeatureSet> FeatureSet::read(const Descriptor& file, const Contents& contents) {
  const Layout layout{contents.utterances, contents.bins};
  const Header expected = header_of(file, contents);
  if (expected.file_bytes < layout.first_frame() || read_at<Header>(file, 0, 1)[0] != expected) {
    return std::nullopt;
  }
  std::vector<Extent> extents = read_at<Extent>(file, Layout::kExtents, contents.utterances);
  const auto is_in_file = [&](const Extent& extent) {
    return extent.offset >= layout.first_frame() && extent.offset <= expected.file_bytes &&
           extent.frames >= 0 &&
           extent.frames <= (expected.file_bytes - extent.offset) / layout.frame_bytes();
  };
  if (!std::ranges::all_of(extents, is_in_file)) {
    return std::nullopt;
  }
  return FeatureSet(file, contents.bins, std::move(extents));
}

std::span<const float> FeatureSet::operator[](std::size_t utterance) const {
  const Extent& extent = extents_[utterance];
  return {reinterpret_cast<const float*>(mapping_->bytes() + extent.offset),
          static_cast<std::size_t>(extent.frames * bins_)};
}

void FeatureSet::copy(std::size_t utterance, float* out) const {
  prefetch(utterance);  // A fault on a page that is not on its way would read megabytes around it.
  const std::span<const float> values = (*this)[utterance];
  std::ranges::copy(values, out);
  mapping_->release(values);
}

void FeatureSet::prefetch(std::size_t utterance) const {
  const std::int64_t start = extents_[utterance].offset;
  const std::int64_t end = start + std::ssize(std::as_bytes((*this)[utterance]));
  for (std::int64_t offset = start; offset < end; offset += kReadAheadBytes) {
    posix_fadvise(mapping_->file().get(), offset, std::min(kReadAheadBytes, end - offset),
                  POSIX_FADV_WILLNEED);
  }
}

std::vector<double> FeatureSet::sums(std::size_t utterance) const {
  return read_at<double>(mapping_->file(), Layout{size(), bins_}.sums(utterance), 2 * bins_);
}

}  // namespace ocd
