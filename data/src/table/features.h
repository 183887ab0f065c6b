#pragma once

#include <span>

#include "plumb/data/encoding.h"
#include "table/number_columns.h"

// From a table's cells to the floats that a model takes.

namespace plumb {

/// A column as parsed.
struct Column {
  std::string name;
  /// NaN where missing. For a column of words, places in `words`.
  std::vector<double> values;
  /// Empty for numbers.
  std::vector<std::string_view> words{};
};

/// The encoding of saved weights, if they were trained on a table or a series. Otherwise null.
const Encoding* saved_columns(const DataOptions& options);

/// The columns that `saved` names, or without it all that are not `taken`, ignored or row numbers.
std::vector<Column> read_features(const Table& table, NumberColumns& numbers, std::span<const int64_t> taken,
                                  std::optional<std::span<const ColumnEncoding>> saved);

/// Learns from the values in `rows` alone. Nothing, with a notice, for a column that cannot be a feature.
std::optional<ColumnEncoding> fit_column(const Table& table, const Column& column,
                                         std::span<const int64_t> rows);

/// The same for each, and removes the columns that cannot be features.
std::vector<ColumnEncoding> fit_columns(const Table& table, std::vector<Column>& columns,
                                        std::span<const int64_t> rows);

/// Rows of features.
struct Matrix {
  int64_t width = 0;
  std::vector<float> values;

  std::span<float> row(int64_t index) { return std::span(values).subspan(index * width, width); }
};

/// A missing number becomes the mean, and a missing or new word no category. Each row ends with `spare`
/// zeros.
Matrix encode_columns(const Table& table, std::span<const Column> columns,
                      std::span<const ColumnEncoding> encodings, int64_t spare = 0);

int64_t count_missing(std::span<const double> values);

}  // namespace plumb
