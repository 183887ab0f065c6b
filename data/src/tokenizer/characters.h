#pragma once

#include <algorithm>
#include <span>

#include "text/utf8.h"
#include "tokenizer/unicode_classes.h"

// The tokenizer's parts take only valid UTF-8.

namespace plumb {

/// `bounds` is one of unicode_classes.h.
inline bool is_among(std::span<const int32_t> bounds, int32_t character) {
  return (std::ranges::upper_bound(bounds, character) - bounds.begin()) % 2 == 1;
}

inline bool is_white_space(int32_t character) { return is_among(unicode::spaces, character); }

/// These two give 0 for an empty text.
inline int32_t first_character(std::string_view text) {
  return text.empty() ? 0 : take_character(text).value_or(0);
}
inline int32_t take_last_character(std::string_view& text) {
  size_t start = text.empty() ? 0 : text.size() - 1;
  while (start > 0 && (static_cast<unsigned char>(text[start]) & 0xC0) == 0x80) --start;
  const int32_t character = first_character(text.substr(start));
  text = text.substr(0, start);
  return character;
}

/// Removes and returns the characters at the start that are `wanted`.
template <class Predicate>
std::string_view take_characters(std::string_view& text, Predicate wanted) {
  const std::string_view all = text;
  for (std::string_view rest = text; !rest.empty() && wanted(take_character(rest).value_or(0));) text = rest;
  return all.substr(0, all.size() - text.size());
}

}  // namespace plumb
