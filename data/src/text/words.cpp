#include "text/words.h"

#include <fmt/core.h>
#include <memory>

#include "plumb/core/error.h"
#include "text/strings.h"
#include "text/utf8.h"

namespace plumb {
namespace {

/// What a character is to a word.
enum class InWord : uint8_t { letter, mark, unseen, none };

constexpr auto is_plain = [](char c) { return is_letter(c) || is_digit(c); };

InWord part_in_word(int32_t character) {
  if (character < 0x80) return is_plain(static_cast<char>(character)) ? InWord::letter : InWord::none;
  constexpr int32_t zero_width_space = 0x200B, byte_order_mark = 0xFEFF;
  if (character == zero_width_space || character == byte_order_mark) return InWord::none;
  // Such as a soft hyphen, or the joiners of Persian and Sinhala.
  if (utf8proc_get_property(character)->ignorable != 0) return InWord::unseen;
  const std::string_view category = utf8proc_category_string(character);
  if (category[0] == 'L' || category == "Nd" || category == "Nl") return InWord::letter;
  return category == "Mn" || category == "Mc" ? InWord::mark : InWord::none;
}

bool starts_with_word(std::string_view text) {
  return !text.empty() && part_in_word(take_character(text).value_or(' ')) == InWord::letter;
}

/// `text` follows a "<".
void skip_line_break_tag(std::string_view& text) {
  for (const std::string_view tag : {"br />", "br/>", "br>"}) {
    if (same_letters(text.substr(0, tag.size()), tag)) return text.remove_prefix(tag.size());
  }
}

}  // namespace

bool Words::next() {
  // Unicode's limit for text that is safe to stream. Putting marks in order takes the square of their number.
  constexpr int max_marks = 30;
  word_.clear();
  has_marks_ = false;
  int marks = 0;
  for (bool joined = false; !rest_.empty();) {
    if (is_plain(rest_[0])) {
      word_ += take_while(rest_, is_plain);
      has_marks_ = has_marks_ || joined;
      marks = 0;
      continue;
    }
    const int32_t character = take_character(rest_).value_or(0);
    // UTF-16 may decode, but is full of zeros.
    if (character == 0) {
      throw InputError(
          fmt::format("the text is not UTF-8 at byte {}; save it as UTF-8", size_ - rest_.size() - 1));
    }
    const InWord part = part_in_word(character);
    if (part == InWord::letter) {
      append_character(word_, character);
      has_marks_ = has_marks_ || joined;
      marks = 0;
    } else if (part == InWord::mark && !word_.empty()) {
      if (++marks <= max_marks) append_character(word_, character);
      has_marks_ = true;
    } else if (part == InWord::unseen) {
      joined = !word_.empty();
    } else if ((character == '\'' || character == U'’') && !word_.empty() && starts_with_word(rest_)) {
      word_ += '\'';
    } else {
      if (character == '<') skip_line_break_tag(rest_);
      if (!word_.empty()) break;
    }
  }
  if (is_ascii(word_)) {
    for (char& letter : word_) letter = to_lower(letter);
  } else {
    word_ = as_in_words(word_);
  }
  return !word_.empty();
}

std::string composed(std::string_view text, bool plain_forms) {
  if (is_ascii(text)) return std::string(text);
  uint8_t* bytes = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | (plain_forms ? UTF8PROC_COMPAT : 0));
  const auto size =
      utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &bytes, options);
  const std::unique_ptr<uint8_t, void (*)(void*)> owner(bytes, std::free);
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

std::string as_in_words(std::string_view text) {
  std::string whole = composed(text), lowered;
  if (is_ascii(whole)) {
    std::ranges::transform(whole, whole.begin(), to_lower);
    return whole;
  }
  for (text = whole; !text.empty();)
    append_character(lowered, utf8proc_tolower(take_character(text).value_or('?')));
  return lowered;
}

}  // namespace plumb
