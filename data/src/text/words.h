#pragma once

#include <string>
#include <string_view>

namespace plumb {

/// Steps through the words of a text, as tokenize() defines them.
class Words {
 public:
  explicit Words(std::string_view text) : size_(text.size()), rest_(text) {}

  /// False at the end. Throws InputError for text that is not UTF-8.
  bool next();
  const std::string& word() const { return word_; }
  /// Whether it was written with marks, or with joiners between its letters.
  bool has_marks() const { return has_marks_; }

 private:
  size_t size_;
  std::string_view rest_;
  std::string word_;
  bool has_marks_ = false;
};

/// With accents joined to their letters (NFC). `plain_forms` also replaces ligatures and wide letters (NFKC).
std::string composed(std::string_view text, bool plain_forms = false);

/// In lower case and composed, as Words gives it. Bytes that are not UTF-8 become question marks.
std::string as_in_words(std::string_view text);

}  // namespace plumb
