#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/data/decode_text.h"

namespace plumb {

/// Throws InputError, naming the file, if it is larger than `max_bytes` or is not text.
DecodedText read_text_file(const std::filesystem::path& path, uintmax_t max_bytes,
                           const std::string& encoding, Undecodable undecodable = Undecodable::refuse);
/// The same, with a notice if the encoding had to be assumed.
std::string read_text_file(const std::filesystem::path& path, uintmax_t max_bytes,
                           const std::string& encoding, std::vector<std::string>& notices);

/// Without the white space around it, of which a no-break space and a byte order mark are kinds.
std::string_view trim(std::string_view text);

/// A user's text for a message: in quotes, on one line, and cut if it is long.
std::string in_quotes(std::string_view text);
/// The first few, each in quotes.
std::string in_quotes(const std::vector<std::string>& texts);

/// Such as "1 row" or "2 rows".
std::string counted(int64_t count, std::string_view noun);

// Lambdas, which an algorithm calls directly and not through a pointer.
inline constexpr auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
inline constexpr auto to_lower = [](char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
};
inline constexpr auto is_letter = [](char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; };

/// With no zero byte, of which UTF-16 is full.
inline bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte > 0 && byte < 0x80; });
}

/// These ignore the case of the letters A to Z.
inline bool same_letters(std::string_view a, std::string_view b) {
  return a.size() == b.size() && std::ranges::equal(a, b, {}, to_lower, to_lower);
}
inline bool is_any_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::any_of(choices, [&](std::string_view choice) { return same_letters(text, choice); });
}

/// Removes `start` or `end`, which is not empty, if the text has it.
inline bool take_start(std::string_view& text, std::string_view start) {
  if (text.empty() || text.front() != start.front() || !text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}
inline bool take_end(std::string_view& text, std::string_view end) {
  if (text.empty() || text.back() != end.back() || !text.ends_with(end)) return false;
  text.remove_suffix(end.size());
  return true;
}

/// Removes and returns the characters at the start that are `wanted`.
template <class Predicate>
std::string_view take_while(std::string_view& text, Predicate wanted) {
  const std::string_view taken(text.begin(), std::find_if_not(text.begin(), text.end(), wanted));
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace plumb
