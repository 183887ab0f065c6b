#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace plumb {

/// The lower-case words of UTF-8 text: runs of letters and digits, with their marks and inner apostrophes.
/// Punctuation and HTML line breaks are dropped.
std::vector<std::string> tokenize(std::string_view text);

/// Numbers words from 2 up, after the two reserved ids.
class Vocabulary {
 public:
  static constexpr int32_t padding_id = 0;
  static constexpr int32_t unknown_id = 1;
  static constexpr int32_t first_word_id = 2;

  /// Throws InputError for a word that is listed twice.
  explicit Vocabulary(std::vector<std::string> words);
  /// The most frequent words that fit in `size` ids. Ties go by the words' bytes.
  static Vocabulary most_frequent(const std::unordered_map<std::string, int64_t>& counts, int64_t size);

  /// The words in the order of their ids, with a space between them.
  std::string text() const;
  static Vocabulary from_text(std::string_view text);

  /// Counts the reserved ids too.
  int64_t size() const { return first_word_id + std::ssize(words_); }
  int32_t id(const std::string& word) const;

 private:
  std::vector<std::string> words_;
  std::unordered_map<std::string, int32_t> ids_;
};

}  // namespace plumb
