#include "tokenizer/words.h"

#include <vector>

#include "tokenizer/characters.h"

namespace plumb {
namespace {

enum class Gpt2Class : uint8_t { letter, number, space, other };

Gpt2Class gpt2_class(int32_t character) {
  if (is_among(unicode::letters, character)) return Gpt2Class::letter;
  if (is_white_space(character)) return Gpt2Class::space;
  return is_among(unicode::numbers, character) ? Gpt2Class::number : Gpt2Class::other;
}

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

/// Writes NFD a character at a time, since utf8proc's own takes the square of the length of a run of marks.
class NormalizedText {
 public:
  explicit NormalizedText(const BertNormalizer& options) : options_(options) {}

  void add(int32_t character) {
    if (!options_.strip_accents) return write(character);
    std::array<int32_t, 4> pieces{character};
    const auto count = character < 0x80 ? 1
                                        : utf8proc_decompose_char(character, pieces.data(), pieces.size(),
                                                                  UTF8PROC_DECOMPOSE, nullptr);
    for (const int32_t piece : std::span(pieces).first(count)) {
      const bool combines = piece >= 0x80 && combining_class(piece) != 0;
      if (!combines) write_marks();
      if (is_among(unicode::accents, piece)) continue;
      combines ? marks_.push_back(piece) : write(piece);
    }
  }

  std::string finish() {
    write_marks();
    return std::move(text_);
  }

 private:
  void write_marks() {
    if (marks_.empty()) return;
    std::ranges::stable_sort(marks_, {}, combining_class);
    for (const int32_t mark : marks_) write(mark);
    marks_.clear();
  }

  void write(int32_t character) {
    // The only letter whose lower case is two characters.
    if (options_.lowercase && character == U'İ') {
      text_ += "i\u0307";
    } else {
      append_character(text_, options_.lowercase ? utf8proc_tolower(character) : character);
    }
  }

  BertNormalizer options_;
  std::string text_;
  std::vector<int32_t> marks_;
};

}  // namespace

std::string BertNormalizer::operator()(std::string_view text) const {
  NormalizedText result(*this);
  while (!text.empty()) {
    const int32_t character = take_character(text).value_or(0);
    if (clean_text && is_among(unicode::controls, character)) continue;
    const bool stands_alone = handle_chinese_chars && is_among(unicode::ideographs, character);
    if (stands_alone) result.add(' ');
    result.add(clean_text && is_white_space(character) ? ' ' : character);
    if (stands_alone) result.add(' ');
  }
  return result.finish();
}

// 's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
std::string_view take_gpt2_word(std::string_view& text) {
  const std::string_view all = text;
  const auto take = [&](size_t bytes) {
    text = all.substr(bytes);
    return all.substr(0, bytes);
  };
  for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(ending)) return take(ending.size());
  }
  if (text.size() > 1 && text[0] == ' ') text.remove_prefix(1);
  const Gpt2Class kind = gpt2_class(first_character(text));
  take_characters(text, [&](int32_t character) { return gpt2_class(character) == kind; });
  const std::string_view word = all.substr(0, all.size() - text.size());
  if (kind != Gpt2Class::space || text.empty()) return word;
  // The last of several spaces is left for the next word.
  std::string_view shorter = word;
  take_last_character(shorter);
  return shorter.empty() ? word : take(shorter.size());
}

std::string_view take_bert_word(std::string_view& text) {
  take_characters(text, is_white_space);
  const std::string_view word = take_characters(text, [](int32_t character) {
    return !is_white_space(character) && !is_among(unicode::punctuation, character);
  });
  if (!word.empty() || text.empty()) return word;
  const std::string_view all = text;
  take_character(text);
  return all.substr(0, all.size() - text.size());
}

}  // namespace plumb
