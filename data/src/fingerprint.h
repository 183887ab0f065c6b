#pragma once

#include <fmt/core.h>
#include <ranges>
#include <span>
#include <string>
#include <zlib.h>

namespace plumb {

/// Makes Data::fingerprint. It tells other data from the same, and is no defence against forgery.
class Fingerprint {
 public:
  /// A string, or a vector or span of numbers. Its length counts too, so "ab", "c" differs from "a", "bc".
  template <std::ranges::contiguous_range Values>
  void add(const Values& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    add(std::ssize(bytes));
    if (!bytes.empty()) mix(bytes.data(), bytes.size());
  }
  void add(int64_t number) { mix(&number, sizeof number); }

  std::string text() const { return fmt::format("{:08x}-{:x}", checksum_, bytes_); }

 private:
  void mix(const void* bytes, size_t count) {
    checksum_ = crc32_z(checksum_, static_cast<const Bytef*>(bytes), count);
    bytes_ += count;
  }

  uLong checksum_ = 0;
  size_t bytes_ = 0;
};

}  // namespace plumb
