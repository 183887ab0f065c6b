#pragma once

#include <string>
#include <string_view>

// What a tokenizer does before it looks anything up.

namespace plumb {

/// By default it changes nothing.
struct BertNormalizer {
  bool clean_text = false;
  bool handle_chinese_chars = false;
  bool strip_accents = false;
  bool lowercase = false;

  bool changes() const { return clean_text || handle_chinese_chars || strip_accents || lowercase; }
  std::string operator()(std::string_view text) const;
};

// These remove the first word of `text`, and return it.

/// As GPT-2's regular expression cuts it.
std::string_view take_gpt2_word(std::string_view& text);
/// A mark of punctuation, or what lies between those and spaces. Empty if there were only spaces.
std::string_view take_bert_word(std::string_view& text);

}  // namespace plumb
