#include "data/archives.h"

#include <algorithm>
#include <array>
#include <fcntl.h>
#include <fmt/core.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vector>

#include "data/run_transfer.h"
#include "plumb/core/error.h"
#include "plumb/core/files.h"

namespace plumb::cli {
namespace {

namespace fs = std::filesystem;

bool is_archive(const fs::path& path) {
  constexpr std::array extensions{".zip", ".7z", ".tar", ".tgz", ".tbz2",
                                  ".txz", ".gz", ".bz2", ".xz",  ".zst"};
  const auto is_its = [&](const char* extension) {
    return strcasecmp(path.extension().c_str(), extension) == 0;
  };
  // An IDX file is read as it is, and is no set by itself.
  const bool is_idx = path.stem().native().ends_with("-ubyte");
  std::error_code unreadable;
  return std::ranges::any_of(extensions, is_its) && !is_idx && fs::is_regular_file(path, unreadable);
}

/// Empty unless `path` is a folder with one entry that is not hidden.
fs::path only_entry(const fs::path& path) {
  fs::path only;
  std::error_code not_a_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, not_a_folder)) {
    if (entry.path().filename().native().starts_with('.') || entry.path().filename() == "__MACOSX") continue;
    if (!only.empty()) return {};
    only = entry;
  }
  return only;
}

fs::path cache_folder() {
  fs::path folder = user_cache_folder("unpacked");
  if (folder.empty()) throw InputError("there is no folder to unpack an archive in; set XDG_CACHE_HOME");
  return folder;
}

/// Waits for any other process that has the folder. A child holds the lock too, should it outlive its parent.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : file_(open(folder.c_str(), O_RDONLY)) {
    flock(file_, LOCK_EX);
  }
  ~FolderLock() { close(file_); }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int file_;
};

/// Each archive's path has a folder in the cache, with at most one version of its contents.
fs::path unpack_once(const fs::path& archive) {
  struct stat status{};
  stat(archive.c_str(), &status);
  const fs::path home =
      cache_folder() / fmt::format("{:016x}", std::hash<std::string>()(fs::canonical(archive)));
  // The first number changes whenever an archive would be unpacked otherwise.
  fs::path folder =
      home / fmt::format("2-{}-{}.{}", status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  fs::create_directories(home);
  const FolderLock lock(home);
  if (fs::exists(folder)) return folder;
  for (const fs::path& stale : std::vector<fs::path>(fs::directory_iterator(home), {})) fs::remove_all(stale);
  const fs::path unfinished = home / "unfinished";
  run_transfer({"unpack", archive, unfinished}, "unpacking", status.st_size);
  fs::rename(unfinished, folder);
  return folder;
}

}  // namespace

Unpacked Unpacked::of(const fs::path& given) {
  fs::path archive = is_archive(only_entry(given)) ? only_entry(given) : given, within;
  for (; !is_archive(archive); archive = archive.parent_path()) {
    if (!archive.has_relative_path()) return {given};
    within = within.empty() ? archive.filename() : archive.filename() / within;
  }
  try {
    const fs::path folder = unpack_once(archive);
    if (!within.empty()) return {folder / within, archive, folder};
    const fs::path only = only_entry(folder);
    return {fs::is_regular_file(only) ? only : folder, archive, folder};
  } catch (const fs::filesystem_error& error) {
    throw InputError(fmt::format("cannot unpack {} in {}: {}; set XDG_CACHE_HOME to another folder",
                                 archive.string(), cache_folder().string(), error.code().message()));
  }
}

std::string Unpacked::as_given(std::string message) const {
  const std::string &from = folder.native(), &to = archive.native();
  if (from.empty()) return message;
  for (size_t at = message.find(from); at != std::string::npos; at = message.find(from, at + to.size()))
    message.replace(at, from.size(), to);
  return message;
}

}  // namespace plumb::cli
