#include "text/words.h"

#include <array>
#include <fmt/core.h>
#include <locale>

#include "plumb/core/error.h"
#include "text/strings.h"
#include "text/utf8.h"

namespace plumb {
namespace {

/// Fixed, so that token ids never depend on the user's language settings. It is slow, so ASCII goes round it.
const std::ctype<wchar_t>& unicode() {
  static const std::locale locale("C.UTF-8");
  return std::use_facet<std::ctype<wchar_t>>(locale);
}

char32_t lower(char32_t character) {
  return character < 0x80 ? to_lower(static_cast<char>(character))
                          : unicode().tolower(static_cast<wchar_t>(character));
}

/// An accent that is written after its letter, as macOS and PDF viewers may, and the letters that it makes.
struct Accent {
  char32_t mark;
  std::u32string_view plain, accented;
};
constexpr std::array<Accent, 13> accents{{{0x300, U"aeiou", U"àèìòù"},
                                          {0x301, U"aceilnorsuyzαεηιουω", U"áćéíĺńóŕśúýźάέήίόύώ"},
                                          {0x302, U"aeiouwy", U"âêîôûŵŷ"},
                                          {0x303, U"ano", U"ãñõ"},
                                          {0x304, U"aeiou", U"āēīōū"},
                                          {0x306, U"agи", U"ăğй"},
                                          {0x307, U"cegz", U"ċėġż"},
                                          {0x308, U"aeiouyеі", U"äëïöüÿёї"},
                                          {0x30A, U"au", U"åů"},
                                          {0x30B, U"ou", U"őű"},
                                          {0x30C, U"cdelnrstz", U"čďěľňřšťž"},
                                          {0x327, U"cgklnst", U"çģķļņşţ"},
                                          {0x328, U"aeiu", U"ąęįų"}}};

/// In lower case, and joined to an accent that starts `rest`, which then loses it.
char32_t fold(char32_t character, std::string_view& rest) {
  const char32_t letter = lower(character);
  // The first byte of each of these accents.
  if (!rest.starts_with('\xCC')) return letter;
  std::string_view after = rest;
  const auto* accent = std::ranges::find(accents, take_character(after).value_or(0), &Accent::mark);
  if (accent == accents.end() || accent->plain.find(letter) == std::u32string_view::npos) return letter;
  rest = after;
  return accent->accented[accent->plain.find(letter)];
}

bool is_in_words(char32_t character) {
  if (character < 0x80)
    return is_letter(static_cast<char>(character)) || is_digit(static_cast<char>(character));
  const bool combining_accent = character >= 0x300 && character < 0x370;
  return combining_accent || unicode().is(std::ctype_base::alnum, static_cast<wchar_t>(character));
}

bool starts_with_word(std::string_view text) {
  return !text.empty() && is_in_words(take_character(text).value_or(' '));
}

/// `text` follows a "<".
void skip_line_break_tag(std::string_view& text) {
  for (const std::string_view tag : {"br />", "br/>", "br>"}) {
    if (same_letters(text.substr(0, tag.size()), tag)) return text.remove_prefix(tag.size());
  }
}

}  // namespace

bool Words::next() {
  word_.clear();
  while (!rest_.empty()) {
    const char32_t character = take_character(rest_).value_or(0);
    // UTF-16 may decode, but is full of zeros.
    if (character == 0) {
      throw InputError(
          fmt::format("the text is not UTF-8 at byte {}; save it as UTF-8", size_ - rest_.size() - 1));
    }
    if (is_in_words(character)) {
      append_character(word_, fold(character, rest_));
    } else if ((character == '\'' || character == U'’') && !word_.empty() && starts_with_word(rest_)) {
      word_ += '\'';
    } else {
      if (character == '<') skip_line_break_tag(rest_);
      if (!word_.empty()) break;
    }
  }
  return !word_.empty();
}

std::string as_in_words(std::string_view text) {
  std::string lowered;
  while (!text.empty()) append_character(lowered, fold(take_character(text).value_or('?'), text));
  return lowered;
}

}  // namespace plumb
