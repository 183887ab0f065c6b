#include "plumb/core/files.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <fmt/core.h>
#include <memory>
#include <system_error>
#include <unistd.h>

#include "plumb/core/error.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

/// A temporary file beside its destination, which it replaces on commit() or else leaves alone.
class PendingFile {
 public:
  explicit PendingFile(const fs::path& path) : path_(path) {
    std::error_code error;
    // Renaming replaces whatever has the name, so follow links, and keep away from folders and devices.
    destination_ = fs::weakly_canonical(fs::absolute(path, error), error);
    if (error) throw InputError(cannot_write(error.message()));
    if (!destination_.has_filename() || (fs::exists(destination_) && !fs::is_regular_file(destination_))) {
      throw InputError(cannot_write("it is not a regular file"));
    }
    temporary_ = fmt::format("{}.{}.tmp", destination_.string(), getpid());
    file_.reset(std::fopen(temporary_.c_str(), "wb"));
    if (!file_ && (errno == ENOSPC || errno == EDQUOT)) throw Error(cannot_write(last_error()));
    if (!file_) throw InputError(cannot_write(last_error()));
  }
  ~PendingFile() { std::remove(temporary_.c_str()); }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void append(std::string_view bytes) {
    if (bytes.empty()) return;
    if (std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) throw Error(cannot_write(last_error()));
  }

  void commit() {
    if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0 ||
        std::fclose(file_.release()) != 0 || std::rename(temporary_.c_str(), destination_.c_str()) != 0) {
      throw Error(cannot_write(last_error()));
    }
    // The new name is on the disk only once its folder is. Not every file system can be asked for that.
    if (const int folder = open(destination_.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
      fsync(folder);
      close(folder);
    }
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string cannot_write(std::string_view cause) const {
    return fmt::format("{}: cannot write it: {}", path_.string(), cause);
  }

  fs::path path_;
  fs::path destination_;
  std::string temporary_;
  std::unique_ptr<std::FILE, Close> file_;
};

}  // namespace

std::ifstream open_file(const fs::path& path) {
  const auto cannot_read = [&](std::string_view cause) {
    return InputError(fmt::format("{}: cannot read it: {}", path.string(), cause));
  };
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) throw cannot_read(error.message());
  if (!fs::is_regular_file(status)) throw cannot_read("it is not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) throw cannot_read(last_error());
  return file;
}

std::string read_file(const fs::path& path) {
  std::ifstream file = open_file(path);
  std::string contents(fs::file_size(path), '\0');
  if (!file.read(contents.data(), std::ssize(contents))) {
    throw Error(fmt::format("{}: reading failed after {} bytes", path.string(), file.gcount()));
  }
  return contents;
}

void write_file(const fs::path& path, const std::function<void(const AppendBytes&)>& produce) {
  PendingFile file(path);
  produce([&](std::string_view bytes) { file.append(bytes); });
  file.commit();
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, [&](const AppendBytes& append) { append(contents); });
}

void check_writable(const fs::path& path) { const PendingFile trial(path); }

std::filesystem::path user_cache_folder(std::string_view name) {
  for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", ""}, std::pair{"HOME", ".cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below / "plumb" / name;
  }
  return {};
}

}  // namespace plumb
