#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plumb {

enum class DecimalMark : uint8_t { point, comma };
enum class DateOrder : uint8_t { dmy, mdy, ymd };
/// Whether a series gets rows for the times that it lacks, or takes its rows as they come.
enum class Gaps : uint8_t { fill, ignore };
/// What to make of rows of a series that have the same time and other values.
enum class Repeats : uint8_t { refuse, first, last, mean };

/// How to read a CSV file. What is left out is worked out from the file, or refused as ambiguous.
struct TableOptions {
  /// Names of columns.
  std::string target{}, text{}, time{};
  /// Columns that are not to be features.
  std::vector<std::string> ignore{};
  std::optional<char> separator{};
  /// The line that names the columns, counting from 1, or 0 if none does.
  std::optional<int64_t> header{};
  std::optional<DecimalMark> decimal{};
  std::optional<DateOrder> date_order{};
  Gaps gaps = Gaps::fill;
  Repeats repeats = Repeats::refuse;

  bool operator==(const TableOptions&) const = default;
};

}  // namespace plumb
