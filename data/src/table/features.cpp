#include "table/features.h"

#include <set>
#include <unordered_map>

#include "memory_limit.h"
#include "table/numbers.h"
#include "text/strings.h"
#include "text/words.h"

namespace plumb {
namespace {

constexpr size_t max_categories = 64;
constexpr int64_t max_values = int64_t{1} << 30;

/// pandas writes 1 as 1.0 in a column that has an empty cell.
std::string category_name(std::string_view cell) {
  std::string_view whole = cell;
  const bool cut = take_end(whole, ".0") || take_end(whole, ",0");
  return composed(cut && parse_number(whole, DecimalMark::point) ? whole : cell);
}

/// Nothing if `rows` have no values.
std::optional<ColumnEncoding> fit_column(const Table& table, const Column& column,
                                         std::span<const int64_t> rows) {
  std::vector<double> known;
  for (const int64_t row : rows) {
    if (!std::isnan(column.values[row])) known.push_back(column.values[row]);
  }
  if (known.empty()) return std::nullopt;
  ColumnEncoding encoding{column.name};
  if (!column.words.empty()) {
    for (const double place : std::set(known.begin(), known.end()))
      encoding.categories.push_back(column.words[static_cast<size_t>(place)]);
    std::ranges::sort(encoding.categories);
  } else if (table.asked(column.name) != Asked::unscaled) {
    const auto count = static_cast<double>(known.size());
    // About the first value, so that a constant column has exactly no spread.
    double sum = 0, squares = 0;
    for (const double value : known) sum += value - known[0];
    const double mean = known[0] + sum / count;
    for (const double value : known) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt(squares / count);
    encoding.scaling = {mean, deviation > 0 ? deviation : 1};
  }
  return encoding;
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
  const std::vector<int64_t> places = places_among(column.words, categories);
  std::set<std::string> unseen;
  for (int64_t row = 0; row < std::ssize(column.values); ++row) {
    if (std::isnan(column.values[row])) continue;
    if (const auto word = static_cast<size_t>(column.values[row]); places[word] >= 0) {
      matrix.row(row)[first + places[word]] = 1;
    } else {
      unseen.insert(column.words[word]);
    }
  }
  if (unseen.empty()) return;
  table.notice("column {} has categories that training did not see, which count as none: {}",
               in_quotes(column.name), in_quotes(std::vector(unseen.begin(), unseen.end())));
}

}  // namespace

Column read_words(const Table& table, int64_t place) {
  Column column{table.names()[place], std::vector<double>(table.rows(), NAN)};
  std::unordered_map<std::string, size_t> places;
  for (int64_t row = 0; row < table.rows(); ++row) {
    if (table.cell(row, place).empty()) continue;
    const auto [found, added] = places.try_emplace(category_name(table.cell(row, place)), places.size());
    if (added) column.words.push_back(found->first);
    column.values[row] = static_cast<double>(found->second);
  }
  return column;
}

std::vector<int64_t> places_among(std::span<const std::string> words, std::span<const std::string> names) {
  std::unordered_map<std::string, int64_t> known;
  for (int64_t place = 0; place < std::ssize(names); ++place)
    known.emplace(category_name(names[place]), place);
  std::vector<int64_t> places;
  for (const std::string& word : words) places.push_back(known.try_emplace(word, -1).first->second);
  return places;
}

void check_spellings(const Table& table, const std::string& column, std::span<const std::string> words) {
  if (table.asked(column) == Asked::categories) return;
  std::map<std::string, std::string_view> spellings;
  for (std::string_view word : words) {
    const std::string key =
        as_in_words(composed(word.substr(0, word.find_last_not_of('.') + 1), /*plain_forms=*/true));
    if (const auto [other, added] = spellings.emplace(key, word); !added) {
      reject(table.path(),
             "ambiguous, since column {0} has both {1} and {2}; spell them one way, or give --categories {0} "
             "if they differ",
             in_quotes(column), in_quotes(other->second), in_quotes(word));
    }
  }
}

std::vector<Column> read_features(const Table& table, NumberColumns& numbers,
                                  const std::vector<int64_t>& taken) {
  std::vector<Column> columns;
  const auto read = [&](int64_t place, bool as_numbers) {
    columns.push_back(as_numbers ? numbers.read(place) : read_words(table, place));
  };
  if (const Encoding* saved = table.saved()) {
    for (const ColumnEncoding& column : std::span(saved->columns).subspan(saved->series ? 1 : 0)) {
      const int64_t place = table.column(column.name, "the saved weights");
      if (std::ranges::count(taken, place) > 0)
        reject(table.path(),
               "the saved weights take column {} as a feature, so it cannot be --target or --time",
               in_quotes(column.name));
      read(place, column.categories.empty());
    }
    return columns;
  }
  for (const int64_t place : table.other_columns(taken))
    read(place, table.asked(place) == Asked::nothing ? numbers.holds_numbers(place)
                                                     : table.asked(place) != Asked::categories);
  return columns;
}

std::vector<ColumnEncoding> fit_columns(const Table& table, std::vector<Column>& columns,
                                        std::span<const int64_t> rows) {
  if (table.options().test_only)
    table.notice("the weights have no saved scaling, so it is fitted on this file");
  std::vector<ColumnEncoding> encodings;
  std::vector<Column> kept;
  for (Column& column : columns) {
    std::optional<ColumnEncoding> encoding = fit_column(table, column, rows);
    if (!encoding) {
      table.leave_out(column.name, "no values in the training part");
    } else if (encoding->categories.size() > max_categories &&
               table.asked(column.name) != Asked::categories) {
      table.leave_out(column.name, fmt::format("over {} different words; see --categories", max_categories));
    } else {
      check_spellings(table, column.name, encoding->categories);
      encodings.push_back(std::move(*encoding));
      kept.push_back(std::move(column));
    }
  }
  if (kept.empty())
    reject(table.path(), "no column is left to be a feature; name one of {} with --numbers or --categories",
           in_quotes(table.names()));
  columns = std::move(kept);
  return encodings;
}

ColumnEncoding fit_target(const Table& table, const Column& column, std::span<const int64_t> rows) {
  const Encoding* saved = table.saved();
  if (saved != nullptr &&
      (table.options().test_only || table.find(saved->target->name) == table.find(column.name)))
    return {column.name, saved->target->scaling};
  return fit_column(table, column, rows).value();
}

Matrix encode_columns(const Table& table, std::span<const Column> columns,
                      std::span<const ColumnEncoding> encodings, int64_t spare) {
  Matrix matrix{.width = spare, .values = {}};
  for (const ColumnEncoding& encoding : encodings) matrix.width += width_of(encoding);
  const int64_t rows = std::ssize(columns[0].values);
  if (rows * matrix.width > max_values)
    reject(table.path(), "{} rows of {} features are more than the {} values that a table may have", rows,
           matrix.width, max_values);
  // A series is held once, and a table is copied into its parts.
  const uint64_t copies = table.options().format.input.rank() == 2 ? 1 : 3;
  naming(table.path(), [&] {
    require_memory(rows * (matrix.width * sizeof(float) + 2 * sizeof(double) * table.columns() / copies),
                   table.options().memory, copies);
  });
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

}  // namespace plumb
