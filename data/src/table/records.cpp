#include "table/records.h"

#include <fmt/core.h>

#include "plumb/core/error.h"
#include "text/strings.h"

namespace plumb {
namespace {

struct Stretch {
  size_t records = 0, bytes = 0;
};

/// Of records that could all have the same number of cells, two or more, given that separators may trail.
Stretch longest_stretch(const std::vector<Record>& records) {
  Stretch longest;
  size_t first = 0;
  uint32_t least = 2, most = UINT32_MAX;
  for (size_t i = 0; i < records.size(); ++i) {
    least = std::max(least, records[i].width);
    most = std::min(most, records[i].written_width);
    if (least > most) {
      first = i;
      least = std::max(2U, records[i].width);
      most = records[i].written_width;
    }
    const size_t bytes = records[i].end - records[first].begin;
    if (least <= most && i > first && bytes > longest.bytes) longest = {i + 1 - first, bytes};
  }
  return longest;
}

/// Whether most of the lines have that many separators, or with 0 as many as the first. Where commas may be
/// `prose`, one that ends a word is none.
bool are_rows(std::string_view lines, char separator, int64_t wanted, bool prose) {
  std::vector<int64_t> counts(1);
  for (size_t at = 0; at < lines.size(); ++at) {
    if (lines[at] == '\n') counts.push_back(0);
    if (lines[at] == separator && !(prose && trim(lines.substr(at + 1, 1)).empty())) ++counts.back();
  }
  if (wanted == 0) wanted = counts[0];
  return wanted > 0 && 4 * std::ranges::count(counts, wanted) >= 3 * std::ssize(counts);
}

}  // namespace

Records::Records(std::string text, char separator, std::optional<QuoteMarks> quotes)
    : text_(std::move(text)), separator_(separator), quotes_(quotes) {
  for (bool blank = false; at_ < text_.size(); ++line_) {
    record_start_ = at_;
    Record record{.line = line_,
                  .begin = static_cast<uint32_t>(at_),
                  .first_cell = static_cast<uint32_t>(cells_.size()),
                  .follows_blank = blank};
    do {
      const std::string_view cell = trim(take_cell());
      if (unclosed_quote_) return;
      ++record.written_width;
      if (cell.empty()) continue;
      record.width = record.written_width;
      cells_.resize(record.first_cell + record.width);
      cells_.back() = {static_cast<uint32_t>(cell.data() - text_.data()), static_cast<uint32_t>(cell.size())};
    } while (take_separator());
    record.end = static_cast<uint32_t>(at_);
    blank = record.width == 0;
    if (!blank) list.push_back(record);
  }
}

bool Records::same_cells(const Record& a, const Record& b) const {
  if (a.width != b.width) return false;
  for (size_t column = 0; column < a.width; ++column) {
    if (cell(a, column) != cell(b, column)) return false;
  }
  return true;
}

void Records::check_quotes() const {
  if (doubtful_quote_) {
    throw InputError(
        fmt::format("ambiguous: the quote on line {} encloses lines that look like rows; give --quotes "
                    "text if they are, or --quotes enclose if they are one cell",
                    *doubtful_quote_));
  }
  if (unclosed_quote_) {
    throw InputError(
        fmt::format("the quote that opens a cell on line {} does not close it; inside quotes, write a "
                    "quote as \"\", or give --quotes text",
                    *unclosed_quote_));
  }
}

bool Records::take_separator() {
  if (at_ == text_.size()) return false;
  return text_[at_++] != '\n';
}

size_t Records::skip_padding(size_t at) const {
  while (!ends_cell(at) && (text_[at] == ' ' || text_[at] == '\t')) ++at;
  return at;
}

std::string_view Records::take_cell() {
  at_ = skip_padding(at_);
  if (const std::optional<std::string_view> quoted = take_quoted_cell()) return *quoted;
  const size_t begin = at_;
  while (!ends_cell(at_)) ++at_;
  return std::string_view(text_).substr(begin, at_ - begin);
}

std::optional<std::string_view> Records::take_quoted_cell() {
  if (text_[at_] != '"' || quotes_ == QuoteMarks::text) return std::nullopt;
  const size_t begin = at_ + 1;
  size_t close = text_.find('"', begin);
  while (close != std::string::npos && text_[close + 1] == '"') close = text_.find('"', close + 2);
  const auto line_breaks = std::ranges::count(std::string_view(text_).substr(begin, close - begin), '\n');
  if (close == std::string::npos || !ends_cell(skip_padding(close + 1))) {
    // Within one line, as in `"Alien" is good`, the quotes are part of the text. Files with tabs often quote
    // nothing, so there they always are.
    if (separator_ != '\t' && (close == std::string::npos || line_breaks > 0)) unclosed_quote_ = line_;
    return std::nullopt;
  }
  // A quote that starts a text, and an inch mark some rows below, are also one well-formed cell.
  if (!quotes_ && line_breaks > 0 &&
      are_rows(std::string_view(text_).substr(record_start_, text_.find('\n', close) - record_start_),
               separator_, list.empty() ? 0 : list.back().written_width - 1,
               separator_ == ',' && text_.compare(close + 1, 2, ", ") != 0 &&
                   (at_ < 2 || text_.compare(at_ - 2, 2, ", ") != 0))) {
    if (separator_ == '\t' && line_breaks > 1) return std::nullopt;
    if (!doubtful_quote_) doubtful_quote_ = line_;
  }
  size_t end = begin;
  for (size_t from = begin; from < close; ++from) {
    if (text_[from] == '"') ++from;
    text_[end++] = text_[from];
  }
  line_ += line_breaks;
  at_ = skip_padding(close + 1);
  if (line_breaks > 0) record_start_ = at_;
  return std::string_view(text_).substr(begin, end - begin);
}

char find_separator(std::string& text, std::optional<char> given, std::optional<QuoteMarks> quotes) {
  std::string_view line = std::string_view(text).substr(0, text.find('\n'));
  take_start(line, "\"");
  if (line.size() >= 5 && same_letters(line.substr(0, 4), "sep=")) {
    given = given.value_or(line[4]);
    text.erase(0, text.find('\n'));
  }
  if (given) return *given;
  constexpr size_t sample_bytes = 256 << 10;
  char best = no_separator;
  size_t best_bytes = 0;
  // The comma is last and so loses a tie, since it may be a decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const std::vector<Record> records = Records(text.substr(0, sample_bytes), separator, quotes).list;
    const Stretch stretch = longest_stretch(records);
    const bool splits_first = !records.empty() && records[0].width > 1;
    if ((splits_first || 2 * stretch.records > records.size()) &&
        (best == no_separator || stretch.bytes > best_bytes)) {
      best = separator;
      best_bytes = stretch.bytes;
    }
  }
  return best;
}

}  // namespace plumb
