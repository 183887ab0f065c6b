#include <algorithm>
#include <archive_entry.h>
#include <fmt/core.h>

#include "archive_reader.h"
#include "cli/text.h"
#include "new_file.h"
#include "transfer.h"

namespace plumb::transfer {
namespace {

namespace fs = std::filesystem;

constexpr int max_depth = 32;
/// An archive may grow by this factor, or else to the size after it.
constexpr uintmax_t max_growth = 200;
constexpr uintmax_t always_allowed_bytes = uintmax_t{1} << 30;
/// What each file and folder is counted as beside its contents, which bounds their number too.
constexpr uintmax_t entry_bytes = 4096;

/// Since it makes no symbolic link, a name without ".." cannot lead out of the folder.
class Unpacker {
 public:
  Unpacker(const fs::path& archive, const fs::path& folder, const OnProgress& on_progress)
      : reader_(archive),
        folder_(folder),
        on_progress_(on_progress),
        limit_(std::max(always_allowed_bytes, max_growth * fs::file_size(archive))),
        free_(fs::space(folder).available) {}

  void run() {
    while (archive_entry* entry = reader_.next_entry()) {
      const std::string name = shown(archive_entry_pathname(entry));
      try {
        write_entry(entry, name);
      } catch (const fs::filesystem_error& error) {
        if (error.code() == std::errc::no_space_on_device) throw;
        reader_.refuse(fmt::format("its entry {} cannot be unpacked: {}", name, error.code().message()));
      }
    }
  }

 private:
  /// On one line, and with nothing that a terminal would obey.
  static std::string shown(const char* name) {
    std::string text = std::string(name != nullptr ? name : "").substr(0, 200);
    std::ranges::replace_if(text, [](unsigned char letter) { return letter < ' '; }, '?');
    return '"' + text + '"';
  }

  fs::path inside(const char* name) const {
    if (name == nullptr) reader_.refuse("the name of an entry cannot be decoded; unpack it yourself");
    const fs::path path = name;
    // Dropbox's archives start with an entry for their own root.
    if (path == "/") return folder_;
    if (path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0)
      reader_.refuse(fmt::format("its entry {} would lead outside its folder", shown(name)));
    if (std::ranges::distance(path) > max_depth)
      reader_.refuse(fmt::format("its folders are nested more than {} deep", max_depth));
    return folder_ / path;
  }

  void require_room(uintmax_t bytes) const {
    const auto size = [](uintmax_t count) { return cli::byte_size(static_cast<double>(count)); };
    if (bytes > limit_ - used_) {
      reader_.refuse(
          fmt::format("it unpacks to more than {}, the limit for an archive of its size; unpack it yourself",
                      size(limit_)));
    }
    if (bytes > free_ - used_) {
      reader_.refuse(fmt::format(
          "it unpacks to more than the {} that is free at {}; set XDG_CACHE_HOME to a larger disk",
          size(free_), folder_.parent_path().string()));
    }
  }

  void use(uintmax_t bytes) {
    require_room(bytes);
    used_ += bytes;
    on_progress_(reader_.bytes_read());
  }

  void make_folders(const fs::path& folder) {
    if (fs::is_directory(folder)) return;
    make_folders(folder.parent_path());
    use(entry_bytes);
    fs::create_directory(folder);
  }

  void write_entry(archive_entry* entry, const std::string& name) {
    const fs::path path = inside(archive_entry_pathname(entry));
    // How tar stores a file that it has seen under another name.
    const char* const same_as = archive_entry_hardlink(entry);
    use(entry_bytes);
    if (archive_entry_filetype(entry) == AE_IFDIR) return make_folders(path);
    if (same_as == nullptr && archive_entry_filetype(entry) != AE_IFREG) {
      reader_.refuse(
          fmt::format("its entry {} is a link or a device, and only files and folders are unpacked", name));
    }
    make_folders(path.parent_path());
    // tar keeps the later of two entries of one name.
    if (fs::is_directory(fs::status(path)))
      reader_.refuse(fmt::format("its entry {} is both a file and a folder", name));
    fs::remove(path);
    if (same_as != nullptr) return fs::create_hard_link(inside(same_as), path);

    require_room(archive_entry_size(entry));
    NewFile file(path);
    for (std::span block = reader_.next_block(); !block.empty(); block = reader_.next_block()) {
      use(block.size());
      file.append(block);
    }
    file.close();
  }

  ArchiveReader reader_;
  fs::path folder_;
  const OnProgress& on_progress_;
  uintmax_t limit_, free_, used_ = 0;
};

}  // namespace

void unpack(const fs::path& archive, const fs::path& folder, const OnProgress& on_progress) {
  if (!fs::create_directory(folder)) throw Error(folder.string() + " is already there");
  Unfinished unpacked{folder};
  Unpacker(archive, folder, on_progress).run();
  unpacked.kept = true;
}

}  // namespace plumb::transfer
