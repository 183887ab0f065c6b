#include "plumb/data/vocabulary.h"

#include <algorithm>
#include <fmt/format.h>

#include "plumb/core/error.h"
#include "text/words.h"

namespace plumb {
namespace {

std::vector<std::string> split_at_spaces(std::string_view text) {
  std::vector<std::string> words;
  for (size_t begin = text.find_first_not_of(' '); begin != std::string_view::npos;) {
    const size_t end = text.find(' ', begin);
    words.emplace_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(' ', end);
  }
  return words;
}

}  // namespace

std::vector<std::string> tokenize(std::string_view text) {
  std::vector<std::string> found;
  for (Words words(text); words.next();) found.push_back(words.word());
  return found;
}

Vocabulary::Vocabulary(std::vector<std::string> words) : words_(std::move(words)) {
  for (const std::string& word : words_) {
    if (!ids_.emplace(word, first_word_id + static_cast<int32_t>(ids_.size())).second) {
      throw InputError(fmt::format("the vocabulary lists '{}' twice", word));
    }
  }
}

Vocabulary Vocabulary::most_frequent(const std::unordered_map<std::string, int64_t>& counts, int64_t size) {
  std::vector<std::pair<int64_t, std::string_view>> ranking;
  ranking.reserve(counts.size());
  for (const auto& [word, count] : counts) ranking.emplace_back(-count, word);
  std::ranges::sort(ranking);
  std::vector<std::string> words(std::clamp<int64_t>(size - first_word_id, 0, std::ssize(ranking)));
  for (size_t i = 0; i < words.size(); ++i) words[i] = ranking[i].second;
  return Vocabulary(std::move(words));
}

std::string Vocabulary::text() const { return fmt::format("{}", fmt::join(words_, " ")); }

Vocabulary Vocabulary::from_text(std::string_view text) { return Vocabulary(split_at_spaces(text)); }

int32_t Vocabulary::id(const std::string& word) const {
  const auto found = ids_.find(word);
  return found == ids_.end() ? unknown_id : found->second;
}

}  // namespace plumb
