#pragma once

#include <archive.h>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>
#include <zlib.h>

namespace plumb::transfer {

/// The entries of an archive, or the one of a compressed file. Damage throws InputError, naming the file.
class ArchiveReader {
 public:
  explicit ArchiveReader(const std::filesystem::path& path);

  /// Null after the last.
  archive_entry* next_entry();
  /// The next bytes of that entry. Empty after the last.
  std::span<const char> next_block();
  /// Of the file itself.
  int64_t bytes_read() const;

  [[noreturn]] void refuse(std::string_view cause) const;

 private:
  /// libarchive cannot tell how a zip file's names are encoded, or its methods before it meets them.
  void prepare_for_zip();
  void check(la_ssize_t status) const;
  static la_ssize_t inflate_block(archive* handle, void* self, const void** block);

  std::filesystem::path path_;
  std::vector<char> inflated_, block_;
  /// For gzip, whose checksum libarchive would not check.
  std::unique_ptr<gzFile_s, decltype(&gzclose)> gzip_{nullptr, gzclose};
  std::unique_ptr<archive, decltype(&archive_read_free)> handle_{archive_read_new(), archive_read_free};
};

}  // namespace plumb::transfer
