#include "text/alphabet.h"

#include <algorithm>
#include <vector>

#include "plumb/core/error.h"
#include "text/utf8.h"

namespace plumb {

Alphabet::Alphabet(std::string_view characters) : text_(characters) {
  while (!characters.empty()) {
    if (!ids_.emplace(take_character(characters).value_or(0), size()).second)
      throw InputError("the weights' alphabet lists a character twice");
  }
}

Alphabet Alphabet::of(const Corpus& corpus, int64_t ids) {
  std::unordered_map<int32_t, int64_t> counts;
  for (int64_t index = 0; index < corpus.size(); ++index) {
    for (const int32_t character : corpus.text(index)) ++counts[character];
  }
  std::vector<int32_t> kept;
  kept.reserve(counts.size());
  for (const auto& [character, count] : counts) kept.push_back(character);
  if (std::ssize(kept) > ids) {
    std::ranges::sort(kept, {}, [&](int32_t character) { return std::pair(-counts[character], character); });
    kept.resize(ids - 1);
  }
  std::ranges::sort(kept);
  std::string characters;
  for (const int32_t character : kept) append_character(characters, character);
  return Alphabet(characters);
}

}  // namespace plumb
