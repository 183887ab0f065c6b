#pragma once

#include <string>

namespace plumb {

struct DecodedText {
  /// UTF-8, with no byte order mark, and with "\n" for every line ending.
  std::string text{};
  /// That the bytes were not Unicode, and so their accents were taken to be those of Windows-1252.
  bool assumed_windows_1252 = false;
};

/// Decodes a text file's bytes: UTF-8, UTF-16 or Windows-1252. Throws InputError for anything else.
DecodedText decode_text(std::string bytes);

}  // namespace plumb
