#pragma once

#include <algorithm>
#include <cmath>

#include "table/table.h"

namespace plumb {

/// A column as parsed.
struct Column {
  std::string name;
  /// NaN where missing. For a column of words, places in `words`.
  std::vector<double> values;
  /// Empty for numbers.
  std::vector<std::string> words{};

  int64_t missing() const {
    return std::ranges::count_if(values, [](double value) { return std::isnan(value); });
  }
};

/// Reads a table's columns of numbers. Each column has one decimal mark, which may take the others to settle.
class NumberColumns {
 public:
  explicit NumberColumns(const Table& table) : table_(table), surveys_(table.columns()) {}

  /// Whether at least half of the cells that are not missing are numbers.
  bool holds_numbers(int64_t column) { return survey(column).numbers >= survey(column).others; }
  /// NaN for a cell that is missing. Throws InputError for any other that is no number, or is ambiguous.
  Column read(int64_t column);

 private:
  struct Survey {
    int64_t numbers = 0, others = 0;
    /// The first row that is a number only with a decimal point, only with a comma, and another with each.
    std::optional<int64_t> point{}, comma{}, either{};
  };

  const Survey& survey(int64_t column);
  const Survey& survey_of_all();
  DecimalMark mark_of(int64_t column);

  const Table& table_;
  std::vector<std::optional<Survey>> surveys_;
  std::optional<Survey> all_;
};

}  // namespace plumb
