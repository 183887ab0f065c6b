#include "archive_reader.h"

#include <archive_entry.h>
#include <array>
#include <clocale>
#include <cstring>
#include <fmt/core.h>
#include <zip.h>

#include "plumb/core/error.h"
#include "plumb/core/files.h"

namespace plumb::transfer {
namespace {

constexpr size_t block_bytes = size_t{1} << 18;

bool starts_as_gzip(const std::filesystem::path& path) {
  std::array<char, 2> start{};
  open_file(path).read(start.data(), start.size());
  return start == std::array{'\x1f', '\x8b'};
}

}  // namespace

ArchiveReader::ArchiveReader(const std::filesystem::path& path)
    : path_(path), inflated_(block_bytes), block_(block_bytes) {
  // libarchive converts names to the locale's encoding.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // By name, since some of libarchive's other filters start programs.
  for (const auto support :
       {archive_read_support_filter_bzip2, archive_read_support_filter_xz, archive_read_support_filter_zstd,
        archive_read_support_format_tar, archive_read_support_format_zip, archive_read_support_format_7zip,
        archive_read_support_format_raw}) {
    support(handle_.get());
  }
  if (starts_as_gzip(path)) {
    gzip_.reset(gzopen(path.c_str(), "rb"));
    check(archive_read_open(handle_.get(), this, nullptr, inflate_block, nullptr));
  } else {
    prepare_for_zip();
    check(archive_read_open_filename(handle_.get(), path.c_str(), block_bytes));
  }
}

void ArchiveReader::prepare_for_zip() {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> zip(zip_open(path_.c_str(), ZIP_RDONLY, nullptr),
                                                           zip_discard);
  for (zip_int64_t index = 0; zip && index < zip_get_num_entries(zip.get(), 0); ++index) {
    zip_stat_t entry{};
    const char* const stored_name = zip_get_name(zip.get(), index, ZIP_FL_ENC_RAW);
    if (stored_name == nullptr || zip_stat_index(zip.get(), index, ZIP_FL_ENC_GUESS, &entry) != 0) return;
    if (entry.comp_method == ZIP_CM_DEFLATE64)
      refuse(
          "it is compressed with Deflate64, as Windows does with large files; unpack it yourself, with unzip "
          "or 7z");
    // Windows writes names so, while macOS writes UTF-8 and does not say.
    if (std::strcmp(entry.name, stored_name) != 0)
      check(archive_read_set_format_option(handle_.get(), "zip", "hdrcharset", "CP437"));
  }
}

archive_entry* ArchiveReader::next_entry() {
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(handle_.get(), &entry);
  if (status == ARCHIVE_EOF) {
    // The checksum comes after the padding of a tar file.
    const void* block = nullptr;
    constexpr int most_blocks = 256;
    for (int count = 0; gzip_ && gzeof(gzip_.get()) == 0 && count < most_blocks; ++count)
      check(inflate_block(handle_.get(), this, &block));
    return nullptr;
  }
  // A warning is of a name that is not UTF-8, or of an attribute that is not wanted.
  if (status != ARCHIVE_WARN) check(status);
  if (archive_entry_is_encrypted(entry) != 0) refuse("it has a password; unpack it yourself");
  if (archive_format(handle_.get()) == ARCHIVE_FORMAT_RAW) {
    const bool compressed = gzip_ || archive_filter_count(handle_.get()) > 1;
    if (!compressed || path_.stem().extension() == ".tar")
      refuse("it is damaged, or not an archive, whatever its name says");
    archive_entry_copy_pathname(entry, path_.stem().c_str());
  }
  return entry;
}

std::span<const char> ArchiveReader::next_block() {
  const la_ssize_t count = archive_read_data(handle_.get(), block_.data(), block_.size());
  check(count);
  return std::span(block_).first(count);
}

int64_t ArchiveReader::bytes_read() const {
  return gzip_ ? gzoffset(gzip_.get()) : archive_filter_bytes(handle_.get(), /*the file*/ -1);
}

void ArchiveReader::refuse(std::string_view cause) const {
  throw InputError(fmt::format("{}: {}", path_.string(), cause));
}

void ArchiveReader::check(la_ssize_t status) const {
  if (status >= 0) return;
  const char* cause = archive_error_string(handle_.get());
  refuse(
      fmt::format("the archive is damaged or cut off: {}", cause != nullptr ? cause : "it cannot be read"));
}

la_ssize_t ArchiveReader::inflate_block(archive* handle, void* self, const void** block) {
  ArchiveReader& reader = *static_cast<ArchiveReader*>(self);
  *block = reader.inflated_.data();
  const int count = gzread(reader.gzip_.get(), reader.inflated_.data(), block_bytes);
  int status = Z_OK;
  gzerror(reader.gzip_.get(), &status);
  if (status == Z_OK && count >= 0) return count;
  archive_set_error(handle, EILSEQ, "%s",
                    status == Z_BUF_ERROR ? "its gzip stream does not end" : "its gzip stream is wrong");
  return ARCHIVE_FATAL;
}

}  // namespace plumb::transfer
