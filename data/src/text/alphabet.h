#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "text/corpus.h"

namespace plumb {

/// The characters that a language model knows. Each one's id is its place, and any other has the next id.
class Alphabet {
 public:
  /// Throws InputError for a character that is listed twice.
  explicit Alphabet(std::string_view characters);
  /// Of a corpus of code points, in their order. If they are more than `ids`, the rarest are left out, and so
  /// is one more to make room for the unknown ones' id.
  static Alphabet of(const Corpus& corpus, int64_t ids);

  const std::string& text() const { return text_; }
  int32_t size() const { return static_cast<int32_t>(ids_.size()); }
  int32_t id(int32_t character) const {
    const auto found = ids_.find(character);
    return found == ids_.end() ? size() : found->second;
  }

 private:
  std::string text_;
  std::unordered_map<int32_t, int32_t> ids_;
};

}  // namespace plumb
