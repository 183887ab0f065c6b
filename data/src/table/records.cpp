#include "table/records.h"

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

}  // namespace

Records::Records(std::string text, char separator) : text_(std::move(text)), separator_(separator) {
  for (bool blank = false; at_ < text_.size(); ++line_) {
    Record record{.line = line_,
                  .begin = static_cast<uint32_t>(at_),
                  .first_cell = static_cast<uint32_t>(cells_.size()),
                  .follows_blank = blank};
    do {
      const std::string_view cell = trim(take_cell());
      if (unclosed_quote) return;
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
  if (text_[at_] != '"') return std::nullopt;
  const size_t begin = at_ + 1;
  size_t close = text_.find('"', begin);
  while (close != std::string::npos && text_[close + 1] == '"') close = text_.find('"', close + 2);
  const auto line_breaks = std::ranges::count(std::string_view(text_).substr(begin, close - begin), '\n');
  if (close == std::string::npos || !ends_cell(skip_padding(close + 1))) {
    // Within one line, as in `"Alien" is good`, the quotes are part of the text. Files with tabs often quote
    // nothing, so there they always are.
    if (separator_ != '\t' && (close == std::string::npos || line_breaks > 0)) unclosed_quote = line_;
    return std::nullopt;
  }
  size_t end = begin;
  for (size_t from = begin; from < close; ++from) {
    if (text_[from] == '"') ++from;
    text_[end++] = text_[from];
  }
  line_ += line_breaks;
  at_ = skip_padding(close + 1);
  return std::string_view(text_).substr(begin, end - begin);
}

char find_separator(std::string_view text) {
  constexpr size_t sample_bytes = 256 << 10;
  char best = no_separator;
  size_t best_bytes = 0;
  // The comma is last and so loses a tie, since it may be a decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const std::vector<Record> records = Records(std::string(text.substr(0, sample_bytes)), separator).list;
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
