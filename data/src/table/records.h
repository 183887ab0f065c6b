#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/data/table_options.h"

namespace plumb {

/// The separator of a file with one column.
constexpr char no_separator = '\n';

/// One row of a CSV file that is not blank. Quotes may make it span lines.
struct Record {
  uint32_t line = 0;
  /// Where it lies in the text.
  uint32_t begin = 0, end = 0;
  uint32_t first_cell = 0;
  /// Up to its last cell that is not empty, and up to its last of all.
  uint32_t width = 0, written_width = 0;
  bool follows_blank = false;
};

/// The text of a CSV file, cut into cells as RFC 4180 has it. Cells lose the white space around them.
class Records {
 public:
  /// The text has "\n" for line endings, and is under 4 GiB. Reading stops at a quote that is not closed.
  Records(std::string text, char separator, std::optional<QuoteMarks> quotes);

  /// Empty past the record's width.
  std::string_view cell(const Record& record, size_t column) const {
    if (column >= record.width) return {};
    const Span& span = cells_[record.first_cell + column];
    return std::string_view(text_).substr(span.begin, span.size);
  }
  bool same_cells(const Record& a, const Record& b) const;
  /// Throws InputError, which does not name the file, for a quote that is open or may have swallowed rows.
  void check_quotes() const;

  std::vector<Record> list;

 private:
  struct Span {
    uint32_t begin, size;
  };

  std::string_view take_cell();
  std::optional<std::string_view> take_quoted_cell();
  /// Passes what ends a cell, and returns whether its record goes on.
  bool take_separator();
  size_t skip_padding(size_t at) const;
  bool ends_cell(size_t at) const {
    return at == text_.size() || text_[at] == separator_ || text_[at] == '\n';
  }

  std::string text_;
  char separator_;
  std::optional<QuoteMarks> quotes_;
  std::vector<Span> cells_;
  size_t at_ = 0, record_start_ = 0;
  uint32_t line_ = 1;
  /// Their lines.
  std::optional<uint32_t> unclosed_quote_, doubtful_quote_;
};

/// The one that is `given`, or that of Excel's first line, such as "sep=;", which is blanked. Or else the
/// tab, semicolon, bar or comma that gives the longest stretch of rows of one width, or no_separator.
char find_separator(std::string& text, std::optional<char> given, std::optional<QuoteMarks> quotes);

}  // namespace plumb
