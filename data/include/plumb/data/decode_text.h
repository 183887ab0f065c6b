#pragma once

#include <string>

namespace plumb {

struct DecodedText {
  /// UTF-8, with no byte order mark, and with "\n" for every line ending.
  std::string text{};
  /// What the bytes were taken for, if that was worked out and is not Unicode.
  std::string assumed_encoding{};
};

/// Decodes a text file's bytes. Those that are not UTF-8 are in `encoding`, which is any name that iconv has.
/// Without one, they must be UTF-16 with a byte order mark, or Windows-1252. Throws InputError.
DecodedText decode_text(std::string bytes, const std::string& encoding = "");

}  // namespace plumb
