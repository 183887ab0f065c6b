#include "plumb/data/decode_text.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/core/error.h"
#include "text/utf8.h"

namespace plumb {
namespace {

constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

/// `before` is the text up to the fault.
[[noreturn]] void refuse(std::string_view before, std::string_view fault) {
  throw InputError(
      fmt::format("line {} {}; save it as UTF-8 text", 1 + std::ranges::count(before, '\n'), fault));
}

/// Where each pair of bytes has its high one. Without a mark, UTF-16 shows by the zeros in two plain letters.
std::optional<int> utf16_high_byte(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE")) return 1;
  if (bytes.starts_with("\xFE\xFF")) return 0;
  for (const int high : {0, 1}) {
    if (bytes.size() >= 4 && bytes[high] == 0 && bytes[high + 2] == 0 && bytes[1 - high] != 0) return high;
  }
  return std::nullopt;
}

std::string from_utf16(std::string_view bytes, int high) {
  std::string text;
  const auto take_unit = [&] {
    if (bytes.size() < 2) refuse(text, "is UTF-16 that is cut off");
    const char32_t unit = static_cast<uint8_t>(bytes[high]) << 8 | static_cast<uint8_t>(bytes[1 - high]);
    bytes.remove_prefix(2);
    return unit;
  };
  while (!bytes.empty()) {
    char32_t character = take_unit();
    if (character >= 0xD800 && character < 0xE000) {
      const char32_t second = take_unit();
      if (character >= 0xDC00 || (second & 0xFC00) != 0xDC00) refuse(text, "is damaged UTF-16");
      character = 0x10000 + ((character & 0x3FF) << 10 | (second & 0x3FF));
    }
    append_character(text, character);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  // Bytes 0x80 to 0x9F, with ? for those that have no meaning. Every other byte is its own character.
  constexpr std::u32string_view extras = U"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  static_assert(extras.size() == 32);
  // Western words have an accent here and there. Those of other scripts have nothing but such bytes.
  constexpr int most_in_a_row = 3;
  std::string text;
  int in_a_row = 0;
  for (const unsigned char byte : bytes) {
    const char32_t character = byte >= 0x80 && byte < 0xA0 ? extras[byte - 0x80] : byte;
    in_a_row = byte >= 0xA1 ? in_a_row + 1 : 0;
    if (in_a_row > most_in_a_row || (byte >= 0x80 && character == '?'))
      refuse(text, "is neither UTF-8 nor Windows-1252");
    append_character(text, character);
  }
  return text;
}

/// Whether the bytes are UTF-8. Throws if they mostly are, since no other reading of them would be right.
bool is_utf8(std::string_view bytes) {
  int64_t valid = 0, invalid = 0;
  size_t first_invalid = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::optional<char32_t> character = take_character(rest);
    if (character >= 0x80U) ++valid;
    if (!character && invalid++ == 0) first_invalid = bytes.size() - rest.size();
  }
  if (invalid > 0 && (valid >= invalid || bytes.starts_with(utf8_mark)))
    refuse(bytes.substr(0, first_invalid), "is not UTF-8, though the rest of the text is");
  return invalid == 0;
}

void unify_line_endings(std::string& text) {
  size_t kept = text.find('\r');
  if (kept == std::string::npos) return;
  for (size_t at = kept; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

DecodedText decode_text(std::string bytes) {
  if (const std::optional<int> high = utf16_high_byte(bytes)) bytes = from_utf16(bytes, *high);
  if (bytes.find('\0') != std::string::npos) {
    throw InputError(
        "it is not text, since it has zero bytes; unpack an archive, and save anything else as plain text, "
        "such as CSV for a spreadsheet");
  }
  const bool unicode = is_utf8(bytes);
  DecodedText decoded{unicode ? std::move(bytes) : from_windows_1252(bytes), !unicode};
  if (decoded.text.starts_with(utf8_mark)) decoded.text.erase(0, utf8_mark.size());
  unify_line_endings(decoded.text);
  return decoded;
}

}  // namespace plumb
