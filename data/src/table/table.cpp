#include "table/table.h"

#include "memory_limit.h"
#include "table/layout.h"
#include "text/strings.h"
#include "text/words.h"

namespace plumb {
namespace {

constexpr uintmax_t max_file_bytes = uintmax_t{1} << 30;
constexpr size_t max_columns = 65'536;
/// Anything further up is taken for a damaged row.
constexpr int max_notes = 10;
constexpr std::string_view unnamed = "unnamed ";

TableOptions with_saved_names(const DataOptions& options) {
  TableOptions table = options.table;
  if (!options.encoding) return table;
  const Encoding& saved = *options.encoding;
  if (table.target.empty() && saved.target) table.target = saved.target->name;
  if (table.text.empty()) table.text = saved.text_column;
  if (table.time.empty() && saved.series) table.time = saved.series->time;
  return table;
}

}  // namespace

Table::Table(std::filesystem::path path, const DataOptions& options, Data& data)
    : path_(std::move(path)),
      options_(options),
      data_(data),
      layout_(with_saved_names(options)),
      records_(read_records()) {
  naming(path_, [&] { records_.check_quotes(); });
  if (records_.list.empty()) reject(path_, "it is empty");
  take_header();
  drop_ending();
  check_rows();
  asked_.resize(names_.size());
  const std::array lists{&layout_.ignore, &layout_.categories, &layout_.numbers, &layout_.unscaled};
  for (size_t list = 0; list < lists.size(); ++list) {
    for (const std::string& name : *lists[list]) {
      Asked& asked = asked_[column(name, asking_options[list + 1])];
      const auto now = static_cast<Asked>(list + 1);
      if (asked != Asked::nothing && asked != now && asked != Asked::numbers)
        reject(path_, "column {} cannot be both {} and {}", in_quotes(name),
               asking_options[static_cast<size_t>(asked)], asking_options[list + 1]);
      asked = now;
    }
  }
}

Records Table::read_records() {
  std::error_code unreadable;
  if (const uintmax_t size = file_size(path_, unreadable); size <= max_file_bytes)
    naming(path_, [&] { require_memory(size, options_.memory); });
  std::string text = read_text_file(path_, max_file_bytes, options_.text_encoding, data_.notices);
  // Under a header of one cell, commas belong to the texts.
  const std::string_view first_line = std::string_view(text).substr(0, text.find('\n'));
  if (!layout_.separator && !layout_.text.empty() && same_letters(trim(first_line), layout_.text))
    layout_.separator = no_separator;
  separator_ = find_separator(text, layout_.separator, layout_.quotes);
  // A cell is held as a place in the text and as a double, in lists that grow by doubling.
  const uint64_t bytes =
      sizeof(double) * std::ranges::count(text, separator_) + sizeof(Record) * std::ranges::count(text, '\n');
  naming(path_, [&] { require_memory(bytes + text.size() / 3, options_.memory); });
  return {std::move(text), separator_, layout_.quotes};
}

void Table::take_header() {
  const TableStart start = naming(path_, [&] { return find_start(records_, layout_); });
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
  for (int notes = 0; notes < max_notes && list.size() > 1 && ends_with_note(records_, names_.size());
       ++notes) {
    notice("skipped line {} as a note: {}", list.back().line, in_quotes(records_.cell(list.back(), 0)));
    list.pop_back();
  }
  std::set<std::string_view> known;
  if (options_.encoding) {
    known.insert(options_.encoding->classes.begin(), options_.encoding->classes.end());
    for (const ColumnEncoding& column : options_.encoding->columns)
      known.insert(column.categories.begin(), column.categories.end());
  }
  const std::vector<uint32_t> lines =
      naming(path_, [&] { return take_totals(records_, layout_.totals, known); });
  if (!lines.empty())
    notice("skipped {} of totals, the first on line {} (see --totals)", counted(std::ssize(lines), "row"),
           lines[0]);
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

bool Table::is_id(int64_t column) const {
  // Such as "PassengerId", "user_id" and "ID number".
  std::string name = names_[column];
  const size_t cut = name.rfind('I');
  if (name.size() > 2 && cut + 2 == name.size() && name[cut - 1] == to_lower(name[cut - 1]))
    name.insert(cut, " ");
  const std::vector<std::string> words = tokenize(name);
  const auto says_id = [](const std::string& word) { return is_any_of(word, {"id", "uuid", "guid"}); };
  return asked_[column] == Asked::nothing &&
         (name.starts_with(unnamed) || is_any_of(name, {"index", "unnamed: 0"}) ||
          (!words.empty() && (says_id(words.front()) || says_id(words.back()))));
}

std::vector<int64_t> Table::other_columns(const std::vector<int64_t>& taken) const {
  std::vector<int64_t> others;
  for (int64_t column = 0; column < columns(); ++column) {
    if (!is_ignored(column) && !is_id(column) && std::ranges::count(taken, column) == 0)
      others.push_back(column);
  }
  return others;
}

void Table::refuse(int64_t row, int64_t column, std::string_view fault) const {
  reject(path_, "line {}, column {}: {} {}", line(row), in_quotes(names_[column]),
         in_quotes(cell(row, column)), fault);
}

}  // namespace plumb
