#include "table/table.h"

#include "table/layout.h"
#include "text/strings.h"
#include "text/words.h"

namespace plumb {
namespace {

constexpr uintmax_t max_file_bytes = uintmax_t{1} << 30;
constexpr size_t max_columns = 65'536;
/// Of notes and totals. Anything further up is taken for a damaged row.
constexpr int max_ending_rows = 10;
constexpr std::string_view unnamed = "unnamed ";

/// Blanks Excel's first line, such as "sep=;", and returns its separator.
std::optional<char> take_separator_line(std::string& text) {
  std::string_view line = std::string_view(text).substr(0, text.find('\n'));
  const size_t size = line.size();
  take_start(line, "\"");
  if (line.size() < 5 || !same_letters(line.substr(0, 4), "sep=")) return std::nullopt;
  const char separator = line[4];
  text.erase(0, size);
  return separator;
}

}  // namespace

Table::Table(std::filesystem::path path, TableOptions options, std::vector<std::string>& notices)
    : path_(std::move(path)), options_(std::move(options)), notices_(notices), records_(read_records()) {
  if (records_.unclosed_quote) {
    reject(path_,
           "the quote that opens a cell on line {} does not close it; inside quotes, write a quote as \"\"",
           *records_.unclosed_quote);
  }
  if (records_.list.empty()) reject(path_, "it is empty");
  take_header();
  drop_ending();
  check_rows();
  ignored_.resize(names_.size());
  for (const std::string& name : options_.ignore) ignored_[column(name, "--ignore")] = true;
}

Records Table::read_records() {
  std::string text = read_text_file(path_, max_file_bytes, notices_);
  const std::optional<char> stated = take_separator_line(text);
  // Under a header of one cell, commas belong to the texts.
  const std::string_view first_line = std::string_view(text).substr(0, text.find('\n'));
  const bool only_texts = !options_.text.empty() && same_letters(trim(first_line), options_.text);
  separator_ = options_.separator ? *options_.separator
               : stated           ? *stated
               : only_texts       ? no_separator
                                  : find_separator(text);
  return {std::move(text), separator_};
}

void Table::take_header() {
  const TableStart start = naming(path_, [&] { return find_start(records_, options_); });
  std::vector<Record>& list = records_.list;
  const Record header = list[start.record];
  if (start.record > 0) {
    notice("skipped {} above the header on line {}, starting {}", counted(start.record, "row"), header.line,
           in_quotes(records_.cell(list[0], 0)));
  }
  list.erase(list.begin(), list.begin() + start.record + (start.has_header ? 1 : 0));

  const size_t width = start.has_header ? header.width : std::ranges::max(list, {}, &Record::width).width;
  if (width > max_columns)
    reject(path_, "it has {} columns, but a table may have at most {}", width, max_columns);
  for (size_t column = 0; column < width; ++column) {
    std::string name(start.has_header ? records_.cell(header, column) : "");
    if (name.empty()) name = fmt::format("{}{}", start.has_header ? unnamed : "", column + 1);
    if (!places_.emplace(name, column).second)
      reject(path_, "two columns on line {} are named {}; rename one, or give --header", header.line,
             in_quotes(name));
    if (const auto [alike, added] = folded_places_.emplace(as_in_words(name), column); !added)
      alike->second.reset();
    names_.push_back(std::move(name));
  }
  has_header_ = start.has_header;
  if (!has_header_)
    return notice("read as having no header, so its columns are named 1 to {} (see --header)", width);
  const auto repeats =
      std::erase_if(list, [&](const Record& row) { return records_.same_cells(row, header); });
  if (repeats > 0) notice("skipped {} of the header", counted(repeats, "repeat"));
}

void Table::drop_ending() {
  std::vector<Record>& list = records_.list;
  for (int dropped = 0; dropped < max_ending_rows && list.size() > 1; ++dropped) {
    if (ends_with_note(records_, names_.size())) {
      notice("skipped line {} as a note: {}", list.back().line, in_quotes(records_.cell(list.back(), 0)));
    } else if (ends_with_totals(records_)) {
      notice("skipped line {} as a row of totals", list.back().line);
    } else {
      break;
    }
    list.pop_back();
  }
}

void Table::check_rows() const {
  if (rows() == 0) reject(path_, "it has a header, but no rows");
  for (const Record& row : records_.list) {
    if (row.width <= columns() && row.written_width >= columns()) continue;
    const bool more = row.width > columns();
    reject(path_, "line {} has {}, but the table has {} ({}); {}", row.line,
           counted(more ? row.width : row.written_width, "cell"), counted(columns(), "column"),
           in_quotes(names_),
           more ? "put a cell that holds the separator in quotes, or give --separator or --header"
                : "an empty cell needs its separator too");
  }
  const auto blank =
      std::ranges::find_if(records_.list.begin() + 1, records_.list.end(), &Record::follows_blank);
  if (blank != records_.list.end()) notice("skipped blank rows, the first above line {}", blank->line);
}

std::optional<int64_t> Table::find(const std::string& name) const {
  if (const auto exact = places_.find(name); exact != places_.end()) return exact->second;
  const auto alike = folded_places_.find(as_in_words(name));
  return alike == folded_places_.end() ? std::nullopt : alike->second;
}

int64_t Table::column(const std::string& name, std::string_view asker) const {
  const std::optional<int64_t> found = find(name);
  if (!found)
    reject(path_, "it has no column {} for {}; its columns are {}", in_quotes(name), asker,
           in_quotes(names_));
  return *found;
}

std::optional<int64_t> Table::find_usual(std::initializer_list<std::string_view> names) const {
  std::optional<int64_t> found;
  for (int64_t column = 0; column < columns(); ++column) {
    if (is_ignored(column) || !is_any_of(names_[column], names)) continue;
    if (found) return std::nullopt;
    found = column;
  }
  return found;
}

bool Table::is_row_number(int64_t column) const {
  return names_[column].starts_with(unnamed) || is_any_of(names_[column], {"id", "index", "unnamed: 0"});
}

void Table::refuse(int64_t row, int64_t column, std::string_view fault) const {
  reject(path_, "line {}, column {}: {} {}", line(row), in_quotes(names_[column]),
         in_quotes(cell(row, column)), fault);
}

}  // namespace plumb
