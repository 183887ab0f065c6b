#include <algorithm>
#include <cerrno>
#include <system_error>
#include <zlib.h>

#include "images/image_set.h"
#include "memory_limit.h"
#include "numbered_classes.h"
#include "readers.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

struct Content {
  std::string_view name;
  int rank;
};
constexpr Content image_content{"images", 3};
constexpr Content label_content{"labels", 1};
constexpr std::string_view train_part = "train";
constexpr std::string_view test_part = "t10k";

std::string file_name(std::string_view part, Content content, char separator = '-') {
  return fmt::format("{}-{}{}idx{}-ubyte", part, content.name, separator, content.rank);
}

std::optional<fs::path> find_file(const fs::path& folder, std::string_view part, Content content) {
  for (const char* suffix : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      const std::string name = file_name(part, content, separator) + suffix;
      // Some tools unpack each file into a folder of its own.
      for (const fs::path& path : {folder / name, folder / file_name(part, content) / name}) {
        if (fs::is_regular_file(path)) return path;
      }
    }
  }
  return std::nullopt;
}

/// A file of unsigned bytes, gzipped or not, whose header has been read.
class IdxFile {
 public:
  IdxFile(const fs::path& folder, std::string_view part, Content content) {
    const std::optional<fs::path> found = find_file(folder, part, content);
    if (!found) reject(folder / file_name(part, content), "this file of the data set is missing");
    path_ = *found;
    file_.reset(gzopen(path_.c_str(), "rb"));
    if (!file_) reject(path_, "cannot read it: {}", std::generic_category().message(errno));

    constexpr int64_t unsigned_byte_magic = 0x800;
    if (const int64_t magic = read_header_word(); magic != unsigned_byte_magic + content.rank) {
      reject(path_, "not an IDX file of {}: its magic number is {:#010x}, not {:#010x}", content.name, magic,
             unsigned_byte_magic + content.rank);
    }
    std::vector<int64_t> sizes(content.rank);
    for (int64_t& size : sizes) size = read_header_word();
    try {
      shape_ = Shape(sizes);
    } catch (const InputError& error) {
      reject(path_, "its header is wrong: {}", error.what());
    }
  }

  const fs::path& path() const { return path_; }
  const Shape& shape() const { return shape_; }

  std::vector<uint8_t> read_values() {
    std::vector<uint8_t> values = read_up_to(shape_.count() + 1);
    if (std::ssize(values) < shape_.count()) {
      reject(path_, "the file is cut off: its header promises {} values, and it holds {}", shape_.count(),
             values.size());
    }
    if (std::ssize(values) > shape_.count()) {
      reject(path_, "the file is too long: it holds more than the {} values that its header promises",
             shape_.count());
    }
    return values;
  }

 private:
  /// Memory grows with what arrives, never with what a header claims.
  std::vector<uint8_t> read_up_to(int64_t limit) {
    constexpr int64_t chunk = int64_t{1} << 22;
    std::vector<uint8_t> bytes;
    while (std::ssize(bytes) < limit && gzeof(file_.get()) == 0) {
      const int64_t filled = std::ssize(bytes);
      const int64_t wanted = std::min(chunk, limit - filled);
      bytes.resize(filled + wanted);
      const int arrived = gzread(file_.get(), &bytes[filled], static_cast<unsigned>(wanted));
      int status = Z_OK;
      gzerror(file_.get(), &status);
      if (status == Z_BUF_ERROR) reject(path_, "the file is cut off: its gzip stream does not end");
      if (status == Z_ERRNO) reject(path_, "cannot read it: {}", std::generic_category().message(errno));
      if (status != Z_OK) reject(path_, "its gzip stream is damaged");
      bytes.resize(filled + arrived);
    }
    return bytes;
  }

  int64_t read_header_word() {
    const std::vector<uint8_t> bytes = read_up_to(4);
    if (bytes.size() < 4) reject(path_, "the file is cut off within its header");
    return int64_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
  }

  struct Close {
    void operator()(gzFile file) const { gzclose(file); }
  };

  fs::path path_;
  std::unique_ptr<gzFile_s, Close> file_;
  Shape shape_;
};

Images read_part(const fs::path& folder, std::string_view part, const DataOptions& options,
                 NumberedClasses& classes) {
  IdxFile image_file(folder, part, image_content);
  IdxFile label_file(folder, part, label_content);
  const Shape shape = image_file.shape().with(0, 1);
  check_image_shape(image_file.path(), shape, options.format);
  naming(image_file.path(), [&] { require_memory(image_file.shape().count(), options.memory); });
  Images images{.shape = shape, .pixels = image_file.read_values()};
  if (label_file.shape()[0] != image_file.shape()[0]) {
    reject(label_file.path(), "it has {} labels, but {} has {} images", label_file.shape()[0],
           image_file.path().filename().string(), image_file.shape()[0]);
  }
  const std::vector<uint8_t> labels = label_file.read_values();
  images.labels.assign(labels.begin(), labels.end());
  classes.admit(label_file.path(), images.labels);
  return images;
}

}  // namespace

bool holds_idx(const fs::path& folder) {
  return std::ranges::any_of(std::array{train_part, test_part}, [&](std::string_view part) {
    return find_file(folder, part, image_content) || find_file(folder, part, label_content);
  });
}

Data load_idx(const fs::path& folder, const DataOptions& options) {
  NumberedClasses classes(options);
  Parts<Images> parts;
  if (!options.test_only) parts.train = read_part(folder, train_part, options, classes);
  classes.close();
  parts.test = read_part(folder, test_part, options, classes);
  Data data{.format = options.format};
  classes.describe(data);
  make_image_sets(folder, std::move(parts), options, data);
  return data;
}

}  // namespace plumb
