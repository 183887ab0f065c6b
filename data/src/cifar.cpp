#include <algorithm>

#include "image_set.h"
#include "plumb/core/files.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

/// A label, then the red, green and blue planes. CIFAR-100 has a second label byte.
constexpr size_t record_bytes = 1 + 3 * 32 * 32;
constexpr size_t cifar100_record_bytes = record_bytes + 1;
constexpr size_t published_records = 10'000;
constexpr std::array train_files{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                 "data_batch_4.bin", "data_batch_5.bin"};
constexpr std::array test_files{"test_batch.bin"};
constexpr std::array cifar100_files{"train.bin", "test.bin"};
constexpr std::array pickled_files{"data_batch_1", "test_batch"};

using FileNames = std::span<const char* const>;

bool holds_any(const fs::path& folder, FileNames names) {
  return std::ranges::any_of(names, [&](const char* name) { return fs::is_regular_file(folder / name); });
}

bool holds_cifar10(const fs::path& folder) {
  return holds_any(folder, train_files) || holds_any(folder, test_files);
}

[[noreturn]] void reject_cifar100(const fs::path& path) {
  reject(path, "this looks like CIFAR-100, which this build does not read; give it binary CIFAR-10");
}

void append_file(const fs::path& path, const SampleFormat& format, Images& images) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) reject(path, "the file is empty");
  if (bytes.size() % record_bytes != 0) {
    if (bytes.size() % cifar100_record_bytes == 0) reject_cifar100(path);
    reject(path, "the file is cut off or too long: {} bytes are not a whole number of {}-byte records",
           bytes.size(), record_bytes);
  }
  const size_t first = images.labels.size();
  for (auto record = bytes.begin(); record != bytes.end(); record += record_bytes) {
    images.labels.push_back(*record);
    images.pixels.insert(images.pixels.end(), record + 1, record + record_bytes);
  }
  check_labels(path, std::span(images.labels).subspan(first), format);
}

/// The format has no count, so a cut between two records shows only beside a file of the published size.
void check_none_is_short(const fs::path& folder, FileNames names) {
  const auto records = [&](const char* name) { return fs::file_size(folder / name) / record_bytes; };
  if (std::ranges::count(names, published_records, records) == 0) return;
  for (const char* name : names) {
    if (records(name) >= published_records) continue;
    reject(folder / name, "the file is cut off: it has {} records, where the others have {}", records(name),
           published_records);
  }
}

std::shared_ptr<const Dataset> load_part(const fs::path& folder, FileNames names,
                                         const DataOptions& options) {
  Images images{.shape = {3, 32, 32}};
  check_image_shape(folder, images.shape, options.format);
  size_t bytes = 0;
  for (const char* name : names) bytes += fs::file_size(folder / name);
  images.pixels.reserve(bytes);
  for (const char* name : names) append_file(folder / name, options.format, images);
  check_none_is_short(folder, names);
  return make_image_set(std::move(images), options);
}

}  // namespace

bool holds_cifar(const fs::path& folder) {
  return holds_cifar10(folder) || holds_any(folder, cifar100_files) || holds_any(folder, pickled_files);
}

Data load_cifar(const fs::path& folder, const DataOptions& options) {
  if (!holds_cifar10(folder)) {
    if (holds_any(folder, cifar100_files)) reject_cifar100(folder);
    reject(folder, "this is the Python version of CIFAR-10; use the binary version, cifar-10-binary.tar.gz");
  }
  return {.train = options.test_only ? nullptr : load_part(folder, train_files, options),
          .test = load_part(folder, test_files, options),
          .format = options.format};
}

}  // namespace plumb
