#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace plumb {

/// Removes the first character of `text`, which must not be empty. If that is not UTF-8, removes one byte.
inline std::optional<char32_t> take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const size_t more = lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < more) return std::nullopt;
  char32_t character = lead & (0x3F >> more);
  for (const unsigned char byte : text.substr(0, more)) {
    if ((byte & 0xC0) != 0x80) return std::nullopt;
    character = character << 6 | (byte & 0x3F);
  }
  const bool overlong = character < (more == 1 ? 0x80U : more == 2 ? 0x800U : 0x10000U);
  if (overlong || character > 0x10FFFF || (character >= 0xD800 && character < 0xE000)) return std::nullopt;
  text.remove_prefix(more);
  return character;
}

inline void append_character(std::string& text, char32_t character) {
  const int more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | character >> (6 * more));
  for (int left = more - 1; left >= 0; --left)
    text += static_cast<char>(0x80 | (character >> (6 * left) & 0x3F));
}

}  // namespace plumb
