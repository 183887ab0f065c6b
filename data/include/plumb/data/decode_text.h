#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace plumb {

struct DecodedText {
  /// UTF-8, with no byte order mark, and with "\n" for every line ending.
  std::string text{};
  /// What the bytes were taken for, if that was worked out and is not Unicode.
  std::string assumed_encoding{};
  /// Whether `text` is not UTF-8 after all, since Undecodable::keep kept its bytes.
  bool undecoded = false;
};

/// What to do with text whose encoding is not given and cannot be worked out. Zero bytes are always refused.
enum class Undecodable : uint8_t { refuse, keep };

/// Decodes a text file's bytes. Those that are not UTF-8 are in `encoding`, which is any name that iconv has.
/// Without one, they must be UTF-16 with a byte order mark, or Windows-1252. Throws InputError.
DecodedText decode_text(std::string bytes, const std::string& encoding = "",
                        Undecodable undecodable = Undecodable::refuse);

/// With nothing that a terminal would take for a command: `stand_in` for each control character, and "?" for
/// what is not UTF-8.
std::string printable(std::string_view text, char stand_in = '?');

}  // namespace plumb
