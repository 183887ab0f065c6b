#pragma once

#include <string>
#include <string_view>

namespace plumb {

/// Steps through the words of a text, as tokenize() defines them, with no allocation for each.
class Words {
 public:
  explicit Words(std::string_view text) : size_(text.size()), rest_(text) {}

  /// False at the end. Throws InputError for text that is not UTF-8.
  bool next();
  const std::string& word() const { return word_; }

 private:
  size_t size_;
  std::string_view rest_;
  std::string word_;
};

/// In the case, and with the accents, that Words gives. Bytes that are not UTF-8 become question marks.
std::string as_in_words(std::string_view text);

}  // namespace plumb
