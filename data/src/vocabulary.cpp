#include "plumb/data/vocabulary.h"

#include <algorithm>
#include <fmt/format.h>
#include <locale>

#include "plumb/core/error.h"

namespace plumb {
namespace {

using Converter = std::codecvt<wchar_t, char, std::mbstate_t>;

/// Fixed, so that token ids never depend on the user's language settings.
const std::locale& unicode() {
  static const std::locale locale("C.UTF-8");
  return locale;
}

std::wstring decode(std::string_view text) {
  std::wstring characters(text.size(), L'\0');
  std::mbstate_t state{};
  const char* read = nullptr;
  wchar_t* written = nullptr;
  const auto result = std::use_facet<Converter>(unicode()).in(state, text.data(), text.data() + text.size(),
                                                              read, characters.data(),
                                                              characters.data() + characters.size(), written);
  // UTF-16 without a byte order mark decodes, but is full of zeros.
  const size_t valid = std::min<size_t>(text.empty() ? 0 : read - text.data(), text.find('\0'));
  if (result == Converter::error || valid != text.size() || std::mbsinit(&state) == 0) {
    throw InputError(fmt::format("the text is not UTF-8 at byte {}; save it as UTF-8", valid));
  }
  characters.resize(written - characters.data());
  return characters;
}

std::string encode(std::wstring_view characters) {
  const auto& converter = std::use_facet<Converter>(unicode());
  std::string text(characters.size() * converter.max_length(), '\0');
  std::mbstate_t state{};
  const wchar_t* read = nullptr;
  char* written = nullptr;
  converter.out(state, characters.data(), characters.data() + characters.size(), read, text.data(),
                text.data() + text.size(), written);
  text.resize(written - text.data());
  return text;
}

std::vector<std::string> split_at_spaces(std::string_view text) {
  std::vector<std::string> words;
  for (size_t begin = text.find_first_not_of(' '); begin != std::string_view::npos;) {
    const size_t end = text.find(' ', begin);
    words.emplace_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(' ', end);
  }
  return words;
}

void blank_line_breaks(std::wstring& text) {
  for (const std::wstring_view tag : {L"<br />", L"<br/>", L"<br>"}) {
    for (size_t at = text.find(tag); at != std::wstring::npos; at = text.find(tag, at)) {
      text.replace(at, tag.size(), tag.size(), L' ');
    }
  }
}

}  // namespace

std::vector<std::string> tokenize(std::string_view text) {
  const auto& classes = std::use_facet<std::ctype<wchar_t>>(unicode());
  // Asking the locale is slow, so settle the commonest characters first.
  const auto in_word = [&](wchar_t character) {
    if (character >= L'a' && character <= L'z') return true;
    return character != L' ' && classes.is(std::ctype_base::alnum, character);
  };

  std::wstring characters = decode(text);
  classes.tolower(characters.data(), characters.data() + characters.size());
  blank_line_breaks(characters);
  for (size_t i = 0; i < characters.size(); ++i) {
    if (in_word(characters[i])) continue;
    const bool apostrophe = characters[i] == L'\'' || characters[i] == L'\u2019';
    const bool joins = apostrophe && i > 0 && in_word(characters[i - 1]) && in_word(characters[i + 1]);
    characters[i] = joins ? L'\'' : L' ';
  }
  return split_at_spaces(encode(characters));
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
