#include "tokenizer/added_tokens.h"

#include "tokenizer/characters.h"

namespace plumb {
namespace {

/// \w of a regular expression.
bool is_word_character(int32_t character) {
  constexpr auto joiners_and_circled_letters = std::to_array<int32_t>(
      {0x200C, 0x200E, 0x24B6, 0x24EA, 0x1F130, 0x1F14A, 0x1F150, 0x1F16A, 0x1F170, 0x1F18A});
  const std::string_view category = utf8proc_category_string(character);
  return is_among(unicode::letters, character) || category[0] == 'M' || category == "Nd" ||
         category == "Nl" || category == "Pc" || is_among(joiners_and_circled_letters, character);
}

std::string_view without_last_spaces(std::string_view text) {
  for (std::string_view rest = text; is_white_space(take_last_character(rest));) text = rest;
  return text;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::vector<Prefixes::Token> places;
  places.reserve(tokens_.size());
  for (const AddedToken& token : tokens_)
    places.push_back({token.content, static_cast<int32_t>(places.size())});
  prefixes_ = Prefixes(std::move(places));
}

void AddedTokens::split(std::string_view text, std::vector<int32_t>& ids,
                        const std::function<void(std::string_view)>& between) const {
  size_t done = 0, end_of_spaces = 0;
  for (size_t next = 0; next < text.size() && !tokens_.empty();) {
    const size_t start = next;
    const Prefixes::Token* found = prefixes_.longest(text.substr(start));
    next += found != nullptr ? found->text.size() : 1;
    if (found == nullptr) continue;
    const AddedToken& token = tokens_[found->id];
    if (std::string_view before = text.substr(0, start);
        token.single_word && (is_word_character(take_last_character(before)) ||
                              is_word_character(first_character(text.substr(next)))))
      continue;

    std::string_view plain = done < start ? text.substr(done, start - done) : "";
    if (token.lstrip) plain = without_last_spaces(plain);
    if (!plain.empty()) between(plain);
    ids.push_back(token.id);
    done = next;
    if (!token.rstrip) continue;
    // A token that is itself a space must not go over the same run again.
    std::string_view after = text.substr(std::max(next, end_of_spaces));
    take_characters(after, is_white_space);
    done = end_of_spaces = text.size() - after.size();
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace plumb
