#include "table/times.h"

#include <cmath>

#include "table/numbers.h"
#include "text/strings.h"

namespace plumb {
namespace {

namespace chrono = std::chrono;

constexpr std::array<std::string_view, 3> order_names{"dmy", "mdy", "ymd"};

std::string_view first_cell(const Table& table, int64_t column) {
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (!is_missing(table.cell(row, column))) return table.cell(row, column);
  }
  return {};
}

/// The columns that start with a date, or with a time of day alone.
std::vector<int64_t> columns_of_times(const Table& table, bool with_date) {
  std::vector<int64_t> found;
  for (int64_t column = 0; column < table.columns(); ++column) {
    const std::string_view cell = first_cell(table, column);
    const std::optional<WrittenTime> time = parse_time(cell);
    if (!table.is_ignored(column) && !is_number(cell) && time && time->has_date() == with_date)
      found.push_back(column);
  }
  return found;
}

/// A column that may hold dates in an unknown spelling. To pass over it could put rows in the wrong order.
std::optional<int64_t> find_unread_dates(const Table& table) {
  for (int64_t column = 0; column < table.columns(); ++column) {
    const std::string_view cell = table.cell(table.rows() / 2, column);
    if (table.is_ignored(column) || is_number(cell) || cell == table.cell(0, column)) continue;
    const std::optional<WrittenTime> time = parse_time(cell);
    if (time ? time->has_date() : !table.is_id(column) && std::ranges::count_if(cell, is_digit) >= 4)
      return column;
  }
  return std::nullopt;
}

std::optional<int64_t> find_time_column(const Table& table) {
  if (const std::string& given = table.options().table.time; !given.empty())
    return table.column(given, "--time");
  if (const Encoding* saved = table.saved()) {
    if (saved->series->time.empty()) return std::nullopt;
    if (const std::optional<int64_t> column = table.find_used(saved->series->time)) return column;
  }
  const std::vector<int64_t> dated = columns_of_times(table, /*with_date=*/true);
  if (dated.size() > 1) {
    reject(table.path(), "ambiguous, since columns {} and {} both hold dates; name one with --time",
           in_quotes(table.names()[dated[0]]), in_quotes(table.names()[dated[1]]));
  }
  if (dated.size() == 1) return dated[0];
  for (const char* name : {"timestamp", "datetime", "date", "time"}) {
    if (const std::optional<int64_t> column = table.find_usual({name})) return column;
  }
  if (const std::optional<int64_t> column = find_unread_dates(table)) return column;
  const bool has_part_of_year = table.find("quarter") || table.find("month") || table.find("week");
  return has_part_of_year ? std::nullopt : table.find_usual({"year"});
}

/// The one order of day, month and year in which every cell is a date.
size_t settle_order(const Table& table, int64_t column, const std::vector<WrittenTime>& written) {
  const std::optional<DateOrder> given = table.options().table.date_order;
  std::vector<size_t> orders;
  int64_t last_failure = 0;
  for (size_t order = 0; order < order_names.size(); ++order) {
    if (given && order != static_cast<size_t>(*given)) continue;
    const auto failure =
        std::ranges::find_if(written, [&](const WrittenTime& time) { return !time.readings[order]; });
    if (failure == written.end()) orders.push_back(order);
    if (failure != written.end()) last_failure = std::max(last_failure, failure - written.begin());
  }
  if (orders.empty()) {
    table.refuse(last_failure, column,
                 given ? "is not a date in the order that --date-order names"
                       : "does not have its day and month in the order of the dates above it");
  }
  for (int64_t row = 0; row < table.rows(); ++row) {
    const auto& readings = written[row].readings;
    if (std::ranges::all_of(orders, [&](size_t order) { return readings[order] == readings[orders[0]]; }))
      continue;
    std::string choices;
    for (const size_t order : orders) {
      choices += fmt::format("{}--date-order {} if it is {}", choices.empty() ? "" : ", or ",
                             order_names[order], date_text(*readings[order]));
    }
    table.refuse(row, column,
                 "is ambiguous, and no other date settles the order of day and month; give " + choices);
  }
  return orders[0];
}

std::vector<WrittenTime> parse_column(const Table& table, int64_t column, bool with_date) {
  std::vector<WrittenTime> written;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::optional<WrittenTime> time = parse_time(table.cell(row, column));
    if (!time || time->has_date() != with_date) {
      table.refuse(
          row, column,
          with_date
              ? "is not a date such as 2014-07-01 00:30; correct it, or see --time, --header and --ignore"
              : "is not a time of day such as 00:30");
    }
    written.push_back(*time);
  }
  return written;
}

Times read_dates(const Table& table, int64_t column) {
  Times times{.columns = {column}, .dates = true};
  const std::vector<WrittenTime> dates = parse_column(table, column, /*with_date=*/true);
  const size_t order = settle_order(table, column, dates);
  const std::vector<int64_t> clock_columns = columns_of_times(table, /*with_date=*/false);
  const bool apart = clock_columns.size() == 1 && std::ranges::none_of(dates, [](const WrittenTime& time) {
                       return time.clock.has_value();
                     });
  if (apart) times.columns.push_back(clock_columns[0]);
  const std::vector<WrittenTime> clocks =
      apart ? parse_column(table, clock_columns[0], /*with_date=*/false) : std::vector<WrittenTime>();

  for (int64_t row = 0; row < table.rows(); ++row) {
    const WrittenTime& clock = (apart ? clocks : dates)[row];
    if (clock.zone.has_value() != (apart ? clocks : dates)[0].zone.has_value())
      table.refuse(row, times.columns.back(),
                   "is ambiguous, since some times name their zone and some do not");
    times.local.push_back(dates[row].readings[order]->time_since_epoch() + clock.clock.value_or(Duration(0)));
    times.universal.push_back(times.local.back() - clock.zone.value_or(Duration(0)));
    if (dates[row].short_year && row > 0 &&
        chrono::abs(times.local[row] - times.local[row - 1]) > chrono::years(50))
      table.refuse(row, column, "could be in either of two centuries; write years with four digits");
  }
  return times;
}

/// A spreadsheet writes a date that has lost its format as the days since the end of 1899.
bool are_days(const Table& table, int64_t column, const std::vector<double>& values) {
  if (const auto given = table.options().table.time_numbers) return given == TimeNumbers::days;
  // From 1954 to 2064.
  if (!std::ranges::all_of(values, [](double value) { return value >= 20'000 && value < 60'000; }))
    return false;
  // A step has a unit only among dates.
  if (const Encoding* saved = table.saved())
    return !saved->series->cycles.empty() || saved->series->step.find(' ') != std::string::npos;
  table.refuse(
      0, column,
      "is ambiguous; give --time-numbers days if it is a spreadsheet's date, or --time-numbers steps");
}

Times read_counts(const Table& table, int64_t column, std::vector<double> values) {
  const bool days = are_days(table, column, values);
  constexpr double days_before_1970 = 25'569, seconds_a_day = 86'400;
  for (double& value : values) value = days ? std::round((value - days_before_1970) * seconds_a_day) : value;
  // Unix time since 1973, in seconds, milliseconds, microseconds or nanoseconds.
  constexpr double first_unix_time = 1e8, last_time = 1e11;
  Times times{.columns = {column},
              .dates = days || (values[0] >= first_unix_time && !table.options().table.time_numbers)};
  double per_second = 1;
  while (per_second < 1e9 && values[0] >= last_time * per_second) per_second *= 1000;
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (!(std::abs(values[row]) < last_time * per_second)) table.refuse(row, column, "is not a time");
    times.local.emplace_back(std::llround(values[row] * (1e6 / per_second)));
  }
  times.universal = times.local;
  return times;
}

}  // namespace

Times read_times(const Table& table, NumberColumns& numbers) {
  const std::optional<int64_t> column = find_time_column(table);
  if (!column) {
    Times times;
    for (int64_t row = 0; row < table.rows(); ++row) times.local.emplace_back(chrono::seconds(row + 1));
    times.universal = times.local;
    return times;
  }
  // 20140701 is both, and is a date.
  const std::string_view cell = first_cell(table, *column);
  return is_number(cell) && !parse_time(cell) ? read_counts(table, *column, numbers.read(*column).values)
                                              : read_dates(table, *column);
}

}  // namespace plumb
