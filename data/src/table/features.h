#pragma once

#include <span>

#include "plumb/data/encoding.h"
#include "table/number_columns.h"

// From a table's cells to the floats that a model takes.

namespace plumb {

/// A column of categories or classes, of which only an empty cell is missing.
Column read_words(const Table& table, int64_t place);

/// The place of each word among `names`, or -1.
std::vector<int64_t> places_among(std::span<const std::string> words, std::span<const std::string> names);

/// Throws InputError if two of a column's `words` differ only as "red" and "Red." do, unless --categories
/// names it.
void check_spellings(const Table& table, const std::string& column, std::span<const std::string> words);

/// The columns of the saved weights, which cannot be `taken` too, or without those all the others.
std::vector<Column> read_features(const Table& table, NumberColumns& numbers,
                                  const std::vector<int64_t>& taken);

/// Learns from the values in `rows` alone, and removes the columns that cannot be features.
std::vector<ColumnEncoding> fit_columns(const Table& table, std::vector<Column>& columns,
                                        std::span<const int64_t> rows);

/// The saved scaling, unless the weights are to learn another column.
ColumnEncoding fit_target(const Table& table, const Column& column, std::span<const int64_t> rows);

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

}  // namespace plumb
