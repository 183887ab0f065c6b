#include "table/layout.h"

#include <fmt/core.h>
#include <map>
#include <span>

#include "plumb/core/error.h"
#include "table/dates.h"
#include "table/numbers.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// How far down a header is looked for.
constexpr size_t max_title_rows = 50;

bool is_words(std::string_view cell) { return !is_missing(cell) && !is_value(cell); }

template <class Predicate>
size_t count_cells(const Records& records, const Record& record, Predicate wanted) {
  size_t count = 0;
  for (size_t column = 0; column < record.width; ++column)
    count += wanted(records.cell(record, column)) ? 1 : 0;
  return count;
}

/// The widest of the commonest.
size_t usual_width(const Records& records) {
  std::map<size_t, size_t, std::greater<>> counts;
  for (const Record& record : records.list) ++counts[record.width];
  return std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
}

/// Whether some column has words in `upper` and a number or a date in `lower`, as under a header.
bool heads(const Records& records, const Record& upper, const Record& lower) {
  for (size_t column = 0; column < upper.width; ++column) {
    if (is_words(records.cell(upper, column)) && is_value(records.cell(lower, column))) return true;
  }
  return false;
}

/// Whether a record is one more of the rows that follow it.
bool looks_like_data(const Records& records, size_t place) {
  const Record& record = records.list[place];
  const std::span below = std::span(records.list).subspan(place + 1);
  if (!below.empty() && heads(records, record, below[0])) return false;
  // pandas names columns 0, 1, 2 if nobody has.
  if (records.cell(record, 0) == "0" && records.cell(record, 1) == "1" && records.cell(record, 2) == "2")
    return false;
  if (count_cells(records, record, is_value) > 0) return true;
  // With nothing but words, a label shows by coming again in its column.
  for (const Record& row : below.first(std::min<size_t>(below.size(), 1000))) {
    if (records.same_cells(record, row)) continue;
    const auto recurs = [&](size_t column) {
      return !records.cell(record, column).empty() &&
             records.cell(record, column) == records.cell(row, column);
    };
    if (record.width == 2 && (recurs(0) || recurs(1))) return true;
  }
  return false;
}

TableStart start_at_line(const Records& records, int64_t line) {
  if (line == 0) return {0, false};
  const auto found = std::ranges::find(records.list, line, &Record::line);
  if (found == records.list.end())
    throw InputError(fmt::format("--header is {}, but no row starts on that line", line));
  return {static_cast<size_t>(found - records.list.begin()), true};
}

/// A title may hold a separator. Then the header is the last row of words that stands clearly over values.
size_t skip_wide_titles(const Records& records, std::span<const size_t> wide) {
  size_t header = wide[0];
  for (size_t i = 1; i + 1 < wide.size(); ++i) {
    const Record &above = records.list[wide[i - 1]], &record = records.list[wide[i]],
                 &below = records.list[wide[i + 1]];
    const size_t values = count_cells(records, below, is_value);
    if (count_cells(records, above, is_value) >= std::max<size_t>(values, 1)) break;
    const bool set_apart = record.follows_blank && !below.follows_blank;
    if (count_cells(records, record, is_value) == 0 && heads(records, record, below) &&
        (set_apart || values > 1))
      header = wide[i];
  }
  return header;
}

}  // namespace

bool is_value(std::string_view cell) { return is_number(cell) || parse_time(cell); }

TableStart find_start(const Records& records, const TableOptions& options) {
  if (options.header) return start_at_line(records, *options.header);
  const size_t width = usual_width(records);
  std::vector<size_t> wide;
  for (size_t i = 0; i < records.list.size() && wide.size() < max_title_rows; ++i) {
    const Record& record = records.list[i];
    const size_t filled = count_cells(records, record, [](std::string_view cell) { return !cell.empty(); });
    if (record.width >= width && 2 * filled >= width) wide.push_back(i);
  }
  if (wide.empty())
    throw InputError("no line names its columns; give that line with --header, or 0 if there is none");

  const auto is_asked_for = [&](std::string_view cell) {
    return !cell.empty() && !is_number(cell) && is_any_of(cell, {options.target, options.text, options.time});
  };
  for (const size_t place : wide) {
    if (count_cells(records, records.list[place], is_asked_for) > 0) return {place, true};
  }
  const size_t first = skip_wide_titles(records, wide);
  if (!looks_like_data(records, first)) return {first, true};
  if (first > 0) {
    throw InputError(
        fmt::format("ambiguous: line {} has {} and looks like data, but no line above it names as many "
                    "columns; put numbers that hold the separator in quotes, or give --separator or --header",
                    records.list[first].line, counted(records.list[first].width, "cell")));
  }
  return {0, false};
}

bool ends_with_note(const Records& records, size_t columns) {
  const Record& last = records.list.back();
  return columns > 1 && last.width == 1 && is_words(records.cell(last, 0)) &&
         (last.written_width < columns || last.follows_blank);
}

}  // namespace plumb
