#include "text/word_vectors.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "fingerprint.h"
#include "readers.h"
#include "text/strings.h"
#include "text/words.h"

namespace plumb {
namespace {

constexpr uintmax_t max_file_bytes = uintmax_t{8} << 30;
constexpr int64_t max_features = 16'384;

bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::string_view without_last_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

/// Leaves the blanks before the field.
std::string_view take_last_field(std::string_view& line) {
  line = without_last_blanks(line);
  const std::string_view field(std::find_if(line.rbegin(), line.rend(), is_blank).base(), line.end());
  line.remove_suffix(field.size());
  return field;
}

template <class T>
std::optional<T> number_in(std::string_view field) {
  T value = 0;
  const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), value);
  return error == std::errc() && end == field.data() + field.size() ? std::optional(value) : std::nullopt;
}

/// Steps through the lines that are not blank.
struct Lines {
  std::string_view rest;
  std::string_view line{};
  int64_t number = 0;

  bool next() {
    for (line = {}; line.empty() && !rest.empty(); ++number) {
      line = without_last_blanks(rest.substr(0, rest.find('\n')));
      rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
    }
    return !line.empty();
  }
};

/// How many numbers follow the word on a usual line. A word may itself end in one, so one line does not
/// settle it.
int64_t usual_features(Lines lines) {
  std::vector<int64_t> counts;
  while (counts.size() < 101 && lines.next()) {
    int64_t& count = counts.emplace_back();
    while (number_in<double>(take_last_field(lines.line)) && !lines.line.empty()) ++count;
  }
  std::ranges::sort(counts);
  return counts.empty() ? 0 : counts[counts.size() / 2];
}

/// Skips word2vec's first line, "WORDS FEATURES", if there is one, and returns its WORDS.
std::optional<int64_t> skip_header(const std::filesystem::path& path, Lines& lines, int64_t features) {
  Lines after = lines;
  after.next();
  const auto stated = number_in<int64_t>(take_last_field(after.line));
  const auto words = number_in<int64_t>(take_last_field(after.line));
  if (!stated || !words || !trim(after.line).empty() || (features == 1 && stated != 1)) return std::nullopt;
  if (stated != features)
    reject(path, "its first line says that vectors have {} values, but they have {}", *stated, features);
  lines = after;
  return words;
}

/// Fills `values`, and returns the word: all that comes before them, spaces included.
std::string_view read_line(const std::filesystem::path& path, const Lines& lines, std::span<float> values) {
  std::string_view word = lines.line;
  for (size_t found = 0; found < values.size(); ++found) {
    const std::string_view field = take_last_field(word);
    if (word.empty())
      reject(path, "line {} has {}, but the others have {}", lines.number, counted(found, "value"),
             values.size());
    const std::optional<double> value = number_in<double>(field);
    if (!value || !(std::abs(*value) <= std::numeric_limits<float>::max()))
      reject(path, "line {}: {} is not a finite number", lines.number, in_quotes(field));
    values[values.size() - 1 - found] = static_cast<float>(*value);
  }
  // "route 66" is a word, but "route 0.66" is one value too many.
  std::string_view start = word;
  const std::string_view last = take_last_field(start);
  if (!trim(start).empty() && last.find('.') != std::string_view::npos && number_in<double>(last))
    reject(path, "line {} has more values than the {} of the others", lines.number, values.size());
  return without_last_blanks(word);
}

}  // namespace

WordVectors::WordVectors(const std::filesystem::path& path, const std::unordered_set<std::string>& wanted,
                         std::vector<std::string>& notices, const std::string& encoding) {
  const std::string text = read_text_file(path, max_file_bytes, encoding, notices);
  Lines lines{text};
  features_ = usual_features(lines);
  if (features_ < 1 || features_ > max_features) {
    reject(path,
           "expected word vectors as text: on each line a word and 1 to {} numbers, with decimal points and "
           "no commas, such as \"the 0.4 -0.2\"",
           max_features);
  }
  const std::optional<int64_t> stated_words = skip_header(path, lines, features_);

  Fingerprint fingerprint;
  std::vector<float> values(features_);
  int64_t words = 0, repeats = 0;
  for (; lines.next(); ++words) {
    const std::string_view word = read_line(path, lines, values);
    fingerprint.add(word);
    fingerprint.add(values);
    const std::string key = as_in_words(word);
    if (!wanted.contains(key)) continue;
    Entry& entry = entries_[key];
    if (entry.lower_case && key == word) ++repeats;
    if (entry.values.empty() || (!entry.lower_case && key == word)) entry = {values, key == word};
  }
  fingerprint_ = fingerprint.text();

  if (stated_words && stated_words != words) {
    notices.push_back(
        fmt::format("{}: its first line says {} words, but it has {}", path.string(), *stated_words, words));
  }
  if (repeats > 0) {
    notices.push_back(fmt::format("{}: skipped {} whose word already had a vector", path.string(),
                                  counted(repeats, "line")));
  }
}

std::span<const float> WordVectors::find(const std::string& word) const {
  const auto found = entries_.find(word);
  return found == entries_.end() ? std::span<const float>() : found->second.values;
}

}  // namespace plumb
