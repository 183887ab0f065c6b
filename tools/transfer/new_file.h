#pragma once

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <span>
#include <system_error>

#include "plumb/core/error.h"

namespace plumb::transfer {

/// A file being written, under a temporary name or in a temporary folder. Failures throw Error.
class NewFile {
 public:
  explicit NewFile(const std::filesystem::path& path) : path_(path), stream_(path, std::ios::binary) {
    check();
  }

  void append(std::span<const char> bytes) {
    stream_.write(bytes.data(), std::ssize(bytes));
    check();
  }
  void close() {
    stream_.close();
    check();
  }

 private:
  void check() const {
    if (!stream_)
      throw Error(path_.string() + ": cannot write it: " + std::generic_category().message(errno));
  }

  std::filesystem::path path_;
  std::ofstream stream_;
};

/// Removes a file or folder at the end of its scope, unless it is kept.
struct Unfinished {
  ~Unfinished() {
    std::error_code ignored;
    if (!kept) std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
  bool kept = false;
};

}  // namespace plumb::transfer
