#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/words.h"

namespace plumb {

/// Texts cut into words once, before it is known which words a vocabulary will have.
class Corpus {
 public:
  void add(std::string_view text) {
    for (Words found(text); found.next();) {
      const auto [entry, added] = places_.try_emplace(found.word(), static_cast<int32_t>(words_.size()));
      if (added) words_.push_back(found.word());
      if (added && found.has_marks()) marked_.push_back(entry->second);
      texts_.push_back(entry->second);
    }
    starts_.push_back(texts_.size());
  }

  /// Places in words(), or a tokenizer's ids in a corpus that has no words.
  void add(std::span<const int32_t> numbers) {
    texts_.insert(texts_.end(), numbers.begin(), numbers.end());
    starts_.push_back(texts_.size());
  }
  void reserve(size_t numbers) { texts_.reserve(numbers); }
  /// For adding the same words again, divided otherwise.
  Corpus without_texts() const {
    Corpus empty;
    empty.words_ = words_;
    return empty;
  }

  /// Of all its texts.
  int64_t length() const { return std::ssize(texts_); }
  int64_t size() const { return std::ssize(starts_) - 1; }
  std::span<const int32_t> text(int64_t index) const {
    return std::span(texts_).subspan(starts_[index], starts_[index + 1] - starts_[index]);
  }
  /// Each once, in the order in which they first came.
  const std::vector<std::string>& words() const { return words_; }
  /// The places of those that have marks.
  const std::vector<int32_t>& marked() const { return marked_; }

 private:
  std::vector<std::string> words_;
  std::unordered_map<std::string, int32_t> places_;
  std::vector<int32_t> texts_, marked_;
  std::vector<size_t> starts_{0};
};

}  // namespace plumb
