#include "table/features.h"

#include <cmath>
#include <set>
#include <unordered_map>

#include "text/strings.h"

namespace plumb {
namespace {

constexpr size_t max_categories = 64;
constexpr int64_t max_values = int64_t{1} << 30;

Column read_words(const Table& table, int64_t place) {
  Column column{table.names()[place], std::vector<double>(table.rows(), NAN)};
  std::unordered_map<std::string_view, size_t> places;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, place);
    // Among words, "none" and "NA" may well be categories.
    if (cell.empty()) continue;
    const auto [found, added] = places.try_emplace(cell, places.size());
    if (added) column.words.push_back(cell);
    column.values[row] = static_cast<double>(found->second);
  }
  return column;
}

Scaling fit_scaling(std::span<const double> values) {
  const auto count = static_cast<double>(values.size());
  // About the first value, so that a constant column has exactly no spread.
  double sum = 0, squares = 0;
  for (const double value : values) sum += value - values[0];
  const double mean = values[0] + sum / count;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double deviation = std::sqrt(squares / count);
  return {mean, deviation > 0 ? deviation : 1};
}

int64_t width_of(const ColumnEncoding& encoding) {
  return std::max<int64_t>(1, std::ssize(encoding.categories));
}

void encode_numbers(const Table& table, const Column& column, const Scaling& scaling, Matrix& matrix,
                    int64_t first) {
  for (int64_t row = 0; row < std::ssize(column.values); ++row) {
    if (std::isnan(column.values[row])) continue;
    const double scaled = scaling.apply(column.values[row]);
    // Its square must fit in float32.
    if (!(std::abs(scaled) < 1e18)) {
      reject(table.path(),
             "column {} has the value {}, which is too far from those of the training part (mean {})",
             in_quotes(column.name), column.values[row], scaling.mean);
    }
    matrix.row(row)[first] = static_cast<float>(scaled);
  }
}

void encode_words(const Table& table, const Column& column, std::span<const std::string> categories,
                  Matrix& matrix, int64_t first) {
  std::set<std::string> unseen;
  for (int64_t row = 0; row < std::ssize(column.values); ++row) {
    if (std::isnan(column.values[row])) continue;
    const std::string_view word = column.words[static_cast<size_t>(column.values[row])];
    if (const auto found = std::ranges::find(categories, word); found != categories.end()) {
      matrix.row(row)[first + (found - categories.begin())] = 1;
    } else {
      unseen.emplace(word);
    }
  }
  if (unseen.empty()) return;
  table.notice("column {} has categories that training did not see, which count as none: {}",
               in_quotes(column.name), in_quotes(std::vector(unseen.begin(), unseen.end())));
}

}  // namespace

const Encoding* saved_columns(const DataOptions& options) {
  return options.encoding && options.encoding->target && !options.encoding->columns.empty()
             ? &*options.encoding
             : nullptr;
}

std::vector<Column> read_features(const Table& table, NumberColumns& numbers, std::span<const int64_t> taken,
                                  std::optional<std::span<const ColumnEncoding>> saved) {
  std::vector<Column> columns;
  const auto read = [&](int64_t place, bool as_numbers) {
    columns.push_back(as_numbers ? Column{table.names()[place], numbers.read(place)}
                                 : read_words(table, place));
  };
  if (saved) {
    for (const ColumnEncoding& column : *saved)
      read(table.column(column.name, "the saved weights"), column.categories.empty());
    return columns;
  }
  for (int64_t place = 0; place < table.columns(); ++place) {
    if (table.is_ignored(place) || std::ranges::find(taken, place) != taken.end()) continue;
    if (table.is_row_number(place)) {
      table.notice("left out column {}, which by its name only numbers the rows",
                   in_quotes(table.names()[place]));
    } else {
      read(place, numbers.holds_numbers(place));
    }
  }
  return columns;
}

std::optional<ColumnEncoding> fit_column(const Table& table, const Column& column,
                                         std::span<const int64_t> rows) {
  std::vector<double> known;
  for (const int64_t row : rows) {
    if (!std::isnan(column.values[row])) known.push_back(column.values[row]);
  }
  if (known.empty()) {
    table.notice("left out column {}, which has no values in the training part", in_quotes(column.name));
    return std::nullopt;
  }
  if (column.words.empty()) return ColumnEncoding{column.name, fit_scaling(known)};

  std::set<std::string_view> categories;
  for (const double place : known) categories.insert(column.words[static_cast<size_t>(place)]);
  if (categories.size() > max_categories) {
    table.notice("left out column {}, which holds neither numbers nor up to {} categories: it starts {}",
                 in_quotes(column.name), max_categories, in_quotes(column.words[0]));
    return std::nullopt;
  }
  ColumnEncoding encoding{.name = column.name, .categories = {categories.begin(), categories.end()}};
  table.notice("column {} gives a feature for each of {}", in_quotes(column.name),
               in_quotes(encoding.categories));
  return encoding;
}

std::vector<ColumnEncoding> fit_columns(const Table& table, std::vector<Column>& columns,
                                        std::span<const int64_t> rows) {
  std::vector<ColumnEncoding> encodings;
  std::vector<Column> kept;
  for (Column& column : columns) {
    if (std::optional<ColumnEncoding> encoding = fit_column(table, column, rows)) {
      encodings.push_back(std::move(*encoding));
      kept.push_back(std::move(column));
    }
  }
  if (kept.empty())
    reject(table.path(), "no column is left to be a feature; its columns are {}", in_quotes(table.names()));
  columns = std::move(kept);
  return encodings;
}

Matrix encode_columns(const Table& table, std::span<const Column> columns,
                      std::span<const ColumnEncoding> encodings, int64_t spare) {
  Matrix matrix{.width = spare, .values = {}};
  for (const ColumnEncoding& encoding : encodings) matrix.width += width_of(encoding);
  const int64_t rows = std::ssize(columns[0].values);
  if (rows * matrix.width > max_values)
    reject(table.path(), "{} rows of {} features are more than the {} values that a table may have", rows,
           matrix.width, max_values);
  matrix.values.resize(rows * matrix.width);
  for (int64_t i = 0, first = 0; i < std::ssize(columns); first += width_of(encodings[i++])) {
    if (encodings[i].categories.empty()) {
      encode_numbers(table, columns[i], encodings[i].scaling, matrix, first);
    } else {
      encode_words(table, columns[i], encodings[i].categories, matrix, first);
    }
  }
  return matrix;
}

int64_t count_missing(std::span<const double> values) {
  return std::ranges::count_if(values, [](double value) { return std::isnan(value); });
}

}  // namespace plumb
