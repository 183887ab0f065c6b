#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utf8proc.h>

namespace plumb {

/// Removes the first character of `text`, which must not be empty. If that is not UTF-8, removes one byte.
inline std::optional<int32_t> take_character(std::string_view& text) {
  int32_t character = static_cast<unsigned char>(text.front());
  const auto size = character < 0x80 ? 1
                                     : utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                                        std::ssize(text), &character);
  text.remove_prefix(size > 0 ? size : 1);
  return size > 0 ? std::optional(character) : std::nullopt;
}

inline void append_character(std::string& text, int32_t character) {
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(character, bytes.data()));
}

}  // namespace plumb
