#include <algorithm>
#include <iterator>
#include <sstream>

#include "images/image_set.h"
#include "memory_limit.h"
#include "numbered_classes.h"
#include "plumb/core/files.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using FileNames = std::span<const char* const>;

/// The red, green and blue planes, which follow a record's labels.
constexpr size_t image_bytes = size_t{3} * 32 * 32;
constexpr std::array train_files_10{"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin",
                                    "data_batch_4.bin", "data_batch_5.bin"};
constexpr std::array test_files_10{"test_batch.bin"};
constexpr std::array train_files_100{"train.bin"};
constexpr std::array test_files_100{"test.bin"};
constexpr std::array pickled_files{"data_batch_1", "test_batch", "meta"};

struct Version {
  FileNames train, test;
  size_t label_bytes;
  /// Which of those bytes is read, and how many values it has.
  size_t label_place;
  int64_t classes;
  const char* names_file;

  size_t record_bytes() const { return label_bytes + image_bytes; }
};
constexpr Version cifar10{train_files_10, test_files_10, 1, 0, 10, "batches.meta.txt"};
constexpr Version cifar100_coarse{train_files_100, test_files_100, 2, 0, 20, "coarse_label_names.txt"};
constexpr Version cifar100_fine{train_files_100, test_files_100, 2, 1, 100, "fine_label_names.txt"};

bool holds_any(const fs::path& folder, FileNames names) {
  return std::ranges::any_of(names, [&](const char* name) { return fs::is_regular_file(folder / name); });
}

bool holds(const fs::path& folder, const Version& version) {
  return holds_any(folder, version.train) || holds_any(folder, version.test);
}

void append_file(const fs::path& path, const Version& version, NumberedClasses& classes, Images& images) {
  const std::string bytes = read_file(path);
  if (bytes.empty()) reject(path, "the file is empty");
  if (bytes.size() % version.record_bytes() != 0) {
    if (bytes.size() % cifar100_fine.record_bytes() == 0)
      reject(path, "this looks like CIFAR-100, whose files must be named train.bin and test.bin");
    reject(path, "the file is cut off or too long: {} bytes are not a whole number of {}-byte records",
           bytes.size(), version.record_bytes());
  }
  const size_t first = images.labels.size();
  for (size_t start = 0; start < bytes.size(); start += version.record_bytes()) {
    const auto* record = reinterpret_cast<const uint8_t*>(&bytes[start]);
    const int64_t label = record[version.label_place];
    if (label >= version.classes) {
      reject(path, "the file is damaged: label {} of sample {} is not one of its {} classes", label,
             images.labels.size() - first, version.classes);
    }
    images.labels.push_back(label);
    images.pixels.insert(images.pixels.end(), record + version.label_bytes, record + version.record_bytes());
  }
  classes.admit(path, std::span(images.labels).subspan(first));
}

/// The format has no count, so a cut between two records shows only beside a file of the published size.
void check_none_is_short(const fs::path& folder, FileNames names, const Version& version) {
  constexpr size_t published_records = 10'000;
  const auto records = [&](const char* name) {
    return fs::file_size(folder / name) / version.record_bytes();
  };
  if (std::ranges::count(names, published_records, records) == 0) return;
  for (const char* name : names) {
    if (records(name) >= published_records) continue;
    reject(folder / name, "the file is cut off: it has {} records, where the others have {}", records(name),
           published_records);
  }
}

Images read_part(const fs::path& folder, FileNames names, const Version& version, int64_t memory,
                 NumberedClasses& classes) {
  Images images{.shape = {3, 32, 32}};
  size_t bytes = 0;
  for (const char* name : names) bytes += fs::file_size(folder / name);
  naming(folder, [&] { require_memory(bytes, memory); });
  images.pixels.reserve(bytes);
  for (const char* name : names) append_file(folder / name, version, classes, images);
  check_none_is_short(folder, names, version);
  return images;
}

/// The file comes with the archive, but people often leave it behind.
std::vector<std::string> read_names(const fs::path& path, const Version& version) {
  if (!fs::exists(path)) return {};
  constexpr size_t most_bytes = 1 << 16;
  if (fs::file_size(path) > most_bytes) reject(path, "it is too large to be a list of names");
  std::istringstream words(read_file(path));
  std::vector<std::string> names{std::istream_iterator<std::string>(words), {}};
  if (std::ssize(names) != version.classes)
    reject(path, "it has {} names, for {} classes", names.size(), version.classes);
  for (const std::string& name : names) check_class_name(path, name);
  return names;
}

}  // namespace

bool holds_cifar(const fs::path& folder) {
  return holds(folder, cifar10) || holds(folder, cifar100_fine) || holds_any(folder, pickled_files);
}

Data load_cifar(const fs::path& folder, const DataOptions& options) {
  const bool ten = holds(folder, cifar10);
  if (ten && holds(folder, cifar100_fine))
    reject(folder,
           "ambiguous, since it holds files of both CIFAR-10 and CIFAR-100; keep them in separate folders");
  if (!ten && !holds(folder, cifar100_fine))
    reject(folder,
           "this is the Python version of CIFAR, which is a pickle; use the binary version, as `plumb data "
           "get` does");
  check_image_shape(folder, {3, 32, 32}, options.format);

  NumberedClasses classes(options);
  const Version& version = ten                                          ? cifar10
                           : classes.count() == cifar100_coarse.classes ? cifar100_coarse
                                                                        : cifar100_fine;
  Parts<Images> parts;
  if (!options.test_only) parts.train = read_part(folder, version.train, version, options.memory, classes);
  parts.test = read_part(folder, version.test, version, options.memory, classes);
  Data data{.format = options.format};
  if (&version == &cifar100_coarse)
    data.notices.emplace_back("the workload has 20 classes, so CIFAR-100's coarse labels are used");
  classes.describe(data, read_names(folder / version.names_file, version));
  make_image_sets(folder, std::move(parts), options, data);
  return data;
}

}  // namespace plumb
