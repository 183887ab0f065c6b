#pragma once

#include "table/dates.h"
#include "table/number_columns.h"

namespace plumb {

/// When each row of a series was taken.
struct Times {
  /// The columns that say so: none, one, or a date's and a time of day's.
  std::vector<int64_t> columns{};
  /// Otherwise they are mere numbers, such as years, in which a second stands for 1.
  bool dates = false;
  /// Since 1970, by the clock as written.
  std::vector<Duration> local{};
  /// The same in UTC, if the cells name their zones.
  std::vector<Duration> universal{};
};

/// Of the column that --time or the saved weights name, or else the only one with dates or a name such as
/// "time". With none, rows are numbered in order.
Times read_times(const Table& table, NumberColumns& numbers);

}  // namespace plumb
