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
/// Whether a label such as NA or null says that a row has no class, or names one.
enum class NaLabels : uint8_t { missing, named };
/// What to make of a row that may sum up the others. With `keep`, none is taken to.
enum class TotalsRows : uint8_t { skip, keep };
/// Whether quotes enclose cells, or are part of their text.
enum class QuoteMarks : uint8_t { enclose, text };
/// Whether times such as 45301.25 count steps, or days since 1899 as in a spreadsheet.
enum class TimeNumbers : uint8_t { steps, days };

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
  /// Columns that are features whatever they look like: of categories, of numbers, and of numbers that are
  /// not scaled. The target may be one of the last.
  std::vector<std::string> categories{}, numbers{}, unscaled{};
  std::optional<NaLabels> na{};
  std::optional<TotalsRows> totals{};
  std::optional<QuoteMarks> quotes{};
  std::optional<TimeNumbers> time_numbers{};

  bool operator==(const TableOptions&) const = default;
};

}  // namespace plumb
