#include "table/dates.h"

#include <fmt/core.h>
#include <span>
#include <vector>

#include "text/strings.h"

namespace plumb {
namespace {

namespace chrono = std::chrono;
using Day = std::optional<chrono::sys_days>;

constexpr std::array<std::string_view, 12> month_names{"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                   "friday", "saturday", "sunday"};

/// Counting from 1, or 0 if the word is not three or more letters of any name.
int place_among(std::string_view word, std::span<const std::string_view> names) {
  for (size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
    if (same_letters(word, names[i].substr(0, word.size()))) return static_cast<int>(i) + 1;
  }
  return 0;
}

/// Of six digits at most.
int value_of(std::string_view digits) {
  int value = 0;
  for (const char digit : digits.substr(0, 6)) value = 10 * value + digit - '0';
  return value;
}

bool is_short(std::string_view digits) { return digits.size() == 1 || digits.size() == 2; }

Day day_of(std::string_view year, int month, std::string_view day) {
  if ((year.size() != 2 && year.size() != 4) || !is_short(day) || month < 1 || month > 12)
    return std::nullopt;
  // POSIX's rule for years of two digits.
  const int century = year.size() == 4 ? 0 : value_of(year) < 69 ? 2000 : 1900;
  const chrono::year_month_day date = chrono::year(century + value_of(year)) / month / value_of(day);
  return date.ok() ? Day(date) : std::nullopt;
}

Day day_of(std::string_view year, std::string_view month, std::string_view day) {
  return day_of(year, is_short(month) ? value_of(month) : 0, day);
}

void skip_spaces(std::string_view& text) {
  while (take_start(text, " ") || take_start(text, "\u00A0") || take_start(text, "\u202F")) {
  }
}

bool take_word(std::string_view& text, std::initializer_list<std::string_view> spellings) {
  skip_spaces(text);
  for (const std::string_view spelling : spellings) {
    if (same_letters(text.substr(0, spelling.size()), spelling)) {
      text.remove_prefix(spelling.size());
      return true;
    }
  }
  return false;
}

std::optional<Duration> clock_of(int hours, std::string_view minutes, std::string_view seconds) {
  if (minutes.size() != 2 || seconds.size() != 2 || value_of(minutes) > 59 || value_of(seconds) > 59)
    return std::nullopt;
  const Duration clock =
      chrono::hours(hours) + chrono::minutes(value_of(minutes)) + chrono::seconds(value_of(seconds));
  // Some files end each day with 24:00.
  return clock <= chrono::days(1) ? std::optional(clock) : std::nullopt;
}

/// `text` follows the colon after the hours.
std::optional<Duration> take_clock(std::string_view hours, std::string_view& text) {
  const std::string_view minutes = take_while(text, is_digit);
  const bool has_seconds = take_start(text, ":");
  const std::string_view seconds = has_seconds ? take_while(text, is_digit) : "00";
  std::string fraction;
  if (has_seconds && (take_start(text, ".") || take_start(text, ","))) fraction = take_while(text, is_digit);
  fraction.resize(6, '0');

  int hour = value_of(hours);
  if (const bool pm = take_word(text, {"pm", "p.m."}); pm || take_word(text, {"am", "a.m."})) {
    if (hour > 12) return std::nullopt;
    hour = hour % 12 + (pm ? 12 : 0);
  }
  const std::optional<Duration> clock = clock_of(hour, minutes, seconds);
  return clock && is_short(hours) ? std::optional(*clock + Duration(value_of(fraction))) : std::nullopt;
}

/// False for a zone that is wrongly written.
bool take_zone(std::string_view& text, std::optional<Duration>& zone) {
  if (take_word(text, {"z", "utc", "gmt"})) zone = Duration(0);
  const bool behind = take_start(text, "-");
  if (!behind && !take_start(text, "+")) return true;
  std::string_view hours = take_while(text, is_digit);
  std::string_view minutes = take_start(text, ":") ? take_while(text, is_digit) : "00";
  if (hours.size() == 4) std::tie(hours, minutes) = std::pair(hours.substr(0, 2), hours.substr(2));
  zone = is_short(hours) ? clock_of(value_of(hours), minutes, "00") : std::nullopt;
  if (zone && behind) zone = -*zone;
  return zone.has_value();
}

/// What a cell has beside its clock.
struct DateParts {
  std::vector<std::string_view> numbers;
  int named_month = 0;
  /// A dash or a slash, without which two numbers could be one, such as 2014.07.
  bool dashed = false;
};

/// Splits digits that run together: 20140701T003000, or a start of it from 201407 on, with or without the T.
void expand_compact(DateParts& parts, WrittenTime& time) {
  if (parts.numbers.size() > 2 || parts.named_month != 0) return;
  std::string_view date = parts.numbers[0], clock;
  if (parts.numbers.size() == 2) {
    if (date.size() != 8) return;
    clock = parts.numbers[1];
  } else if (date.size() != 8) {
    // Others are more likely to be Unix times, or to count steps.
    if (date.size() < 6 || !(date.starts_with("19") || date.starts_with("20"))) return;
    clock = date.substr(std::min<size_t>(8, date.size()));
    date = date.substr(0, 8);
  }
  if (date.size() % 2 != 0 || clock.size() % 2 != 0 || (!clock.empty() && time.clock)) return;
  if (!clock.empty()) {
    time.clock = clock_of(value_of(clock.substr(0, 2)), clock.size() > 2 ? clock.substr(2, 2) : "00",
                          clock.size() > 4 ? clock.substr(4) : "00");
    if (!time.clock) return;
  }
  parts.numbers = {date.substr(0, 4), date.substr(4, 2), date.size() == 8 ? date.substr(6) : "1"};
}

void read_date(const DateParts& parts, WrittenTime& time) {
  const std::vector<std::string_view>& numbers = parts.numbers;
  const bool year_first = numbers[0].size() == 4;
  time.short_year = !year_first && numbers.back().size() != 4;
  const std::string_view year = year_first ? numbers.front() : numbers.back();
  const std::string_view other = year_first ? numbers.back() : numbers.front();
  if (parts.named_month != 0) {
    // "Jul-14" could be a day or a year.
    if (numbers.size() == 1 && year_first) time.readings.fill(day_of(year, parts.named_month, "1"));
    if (numbers.size() == 2) time.readings.fill(day_of(year, parts.named_month, other));
  } else if (numbers.size() == 2 && parts.dashed && !time.short_year) {
    time.readings.fill(day_of(year, other, "1"));
  } else if (numbers.size() == 3 && year_first) {
    time.readings.fill(day_of(year, numbers[1], other));
  } else if (numbers.size() == 3) {
    time.readings = {day_of(year, numbers[1], other), day_of(year, other, numbers[1]),
                     day_of(other, numbers[1], year)};
  }
}

}  // namespace

std::string date_text(chrono::year_month_day date) {
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                     static_cast<unsigned>(date.day()));
}

std::optional<WrittenTime> parse_time(std::string_view cell) {
  constexpr size_t longest = 80;
  if (cell.size() > longest || cell.starts_with('-')) return std::nullopt;
  WrittenTime time;
  DateParts parts;
  parts.numbers.reserve(3);
  for (skip_spaces(cell); !cell.empty(); skip_spaces(cell)) {
    if (const std::string_view digits = take_while(cell, is_digit); !digits.empty()) {
      if (!take_start(cell, ":")) {
        parts.numbers.push_back(digits);
        continue;
      }
      if (time.clock) return std::nullopt;
      time.clock = take_clock(digits, cell);
      if (!time.clock || !take_zone(cell, time.zone)) return std::nullopt;
    } else if (const std::string_view word = take_while(cell, is_letter); !word.empty()) {
      if (word == "Z" && cell.empty() && !time.zone) {
        time.zone = Duration(0);
      } else if (parts.named_month == 0 && place_among(word, month_names) != 0) {
        parts.named_month = place_among(word, month_names);
      } else if (place_among(word, weekdays) == 0 &&
                 !is_any_of(word, {"t", "at", "of", "st", "nd", "rd", "th"})) {
        return std::nullopt;
      }
    } else if (take_word(cell, {"-", "/", "年", "月", "日"})) {
      parts.dashed = true;
    } else if (!take_start(cell, ".") && !take_start(cell, ",")) {
      return std::nullopt;
    }
  }
  if (parts.numbers.empty()) return time.clock && parts.named_month == 0 ? std::optional(time) : std::nullopt;
  expand_compact(parts, time);
  read_date(parts, time);
  return time.has_date() ? std::optional(time) : std::nullopt;
}

}  // namespace plumb
