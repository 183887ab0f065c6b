#include "table/targets.h"

#include <numeric>
#include <unordered_map>

#include "table/numbers.h"
#include "text/strings.h"
#include "text/words.h"

namespace plumb {
namespace {

/// pandas writes 1 as 1.0 in a column that has an empty cell.
std::string_view class_name(std::string_view cell) {
  std::string_view whole = cell;
  return (take_end(whole, ".0") || take_end(whole, ",0")) && parse_number(whole, DecimalMark::point) ? whole
                                                                                                     : cell;
}

std::vector<std::string> find_classes(const Table& table, int64_t column, std::span<const int64_t> rows) {
  std::map<std::string, std::string_view> spellings;
  for (const int64_t row : rows) {
    const std::string_view name = class_name(table.cell(row, column));
    const std::string_view earlier = spellings.try_emplace(as_in_words(name), name).first->second;
    if (earlier != name)
      table.refuse(
          row, column,
          fmt::format("may or may not be the class {}; spell each class one way", in_quotes(earlier)));
  }
  std::vector<std::string> classes;
  classes.reserve(spellings.size());
  for (const auto& [key, name] : spellings) classes.emplace_back(name);
  std::ranges::sort(classes);
  const auto value = [](const std::string& name) { return parse_number(name, DecimalMark::point); };
  if (std::ranges::all_of(classes, [&](const std::string& name) { return value(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, value);

  constexpr size_t few = 10;
  if (classes.size() > few && 2 * classes.size() > rows.size()) {
    reject(table.path(),
           "column {} has {} different values in {} rows, so they are not classes; give another --target, "
           "or a workload whose loss is mse",
           in_quotes(table.names()[column]), classes.size(), rows.size());
  }
  return classes;
}

}  // namespace

std::optional<int64_t> find_target(const Table& table, const DataOptions& options) {
  if (!options.table.target.empty()) return table.column(options.table.target, "--target");
  if (options.encoding && options.encoding->target) {
    if (const std::optional<int64_t> saved = table.find(options.encoding->target->name)) return saved;
    // Another column could be a feature, or a target in other units.
    if (!options.encoding->columns.empty()) return std::nullopt;
  }
  return table.find_usual({"target", "label", "class", "sentiment", "y"});
}

void ask_for_target(const Table& table) {
  reject(table.path(), "name the column to predict with --target; its columns are {}",
         in_quotes(table.names()));
}

SampleRows find_samples(const Table& table, std::optional<int64_t> target, const DataOptions& options) {
  if (!target && !options.test_only) ask_for_target(table);
  SampleRows samples;
  for (int64_t row = 0; target && row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, *target);
    // "None" and "-" are fair names for classes.
    if (!is_missing(cell) || (options.format.classes > 0 && is_any_of(cell, {"none", "-"})))
      samples.rows.push_back(row);
  }
  if (samples.rows.empty()) {
    if (!options.test_only)
      reject(table.path(), "column {}, the target, has no values", in_quotes(table.names()[*target]));
    table.notice("it has no targets, so it is not scored (--target names their column)");
    samples = {std::vector<int64_t>(table.rows()), false};
    std::iota(samples.rows.begin(), samples.rows.end(), 0);
  } else if (const int64_t skipped = table.rows() - std::ssize(samples.rows); skipped > 0) {
    int64_t first = 0;
    while (first < std::ssize(samples.rows) && samples.rows[first] == first) ++first;
    table.notice("skipped {} with no {}, the first on line {}", counted(skipped, "row"),
                 in_quotes(table.names()[*target]), table.line(first));
  }
  return samples;
}

std::vector<int64_t> read_labels(const Table& table, int64_t column, std::span<const int64_t> rows,
                                 std::vector<std::string>& classes) {
  if (classes.empty()) {
    classes = find_classes(table, column, rows);
    if (classes.size() < 2) table.refuse(rows[0], column, "is the only class, but there must be two or more");
  }
  std::unordered_map<std::string_view, int64_t> numbers;
  for (int64_t label = 0; label < std::ssize(classes); ++label) numbers[classes[label]] = label;
  std::vector<int64_t> labels;
  for (const int64_t row : rows) {
    const auto found = numbers.find(class_name(table.cell(row, column)));
    if (found == numbers.end())
      table.refuse(row, column, "is none of the saved weights' classes: " + in_quotes(classes));
    labels.push_back(found->second);
  }
  return labels;
}

}  // namespace plumb
