#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>

namespace plumb {

using Duration = std::chrono::microseconds;

/// A date, a time of day or both, as one cell gives them.
struct WrittenTime {
  /// By DateOrder: the day that it is if read in that order, if any. Most spellings leave no choice.
  std::array<std::optional<std::chrono::sys_days>, 3> readings{};
  bool short_year = false;
  std::optional<Duration> clock{};
  /// How far the clock is ahead of UTC.
  std::optional<Duration> zone{};

  bool has_date() const { return readings[0] || readings[1] || readings[2]; }
};

/// Such as 2014-07-01T00:30Z, 1.7.2014 0:30, 7/1/14 12:30 AM, "Tue, 1 Jul 2014", 2014-07 or 00:30:00.
std::optional<WrittenTime> parse_time(std::string_view cell);
std::string date_text(std::chrono::year_month_day date);

}  // namespace plumb
