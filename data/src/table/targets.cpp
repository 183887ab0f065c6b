#include "table/targets.h"

#include <set>

#include "table/features.h"
#include "table/numbers.h"
#include "text/strings.h"
#include "text_and_tables.h"

namespace plumb {
namespace {

/// Whether the label of a row, which reads NA, null or the like, names a class.
bool names_class(const Table& table, int64_t row, int64_t column) {
  const DataOptions& options = table.options();
  const std::string_view cell = table.cell(row, column);
  if (options.format.classes == 0) return false;
  if (options.table.na) return options.table.na == NaLabels::named;
  if (options.encoding && !options.encoding->classes.empty())
    return std::ranges::count(options.encoding->classes, cell) > 0;
  bool numbers = true, codes = true, pairs = false, any = false;
  for (int64_t other = 0; other < table.rows(); ++other) {
    const std::string_view label = table.cell(other, column);
    if (is_missing(label)) continue;
    any = true;
    numbers = numbers && is_number(label);
    codes = codes && std::ranges::all_of(label, [](char c) { return c != to_lower(c); });
    pairs = pairs || label.size() == 2;
  }
  const bool fair_name = is_any_of(cell, {"none", "-"});
  if (!any || is_any_of(cell, {"#n/a", "<na>"}) || (numbers && !fair_name)) return false;
  // Such as North America among EU and AS.
  if (!numbers && (fair_name || (cell == "NA" && codes && pairs))) return true;
  table.refuse(row, column,
               "is ambiguous; give --na class if it names a class, or --na missing if the row has none");
}

std::vector<std::string> find_classes(const Table& table, int64_t column, const Column& labels,
                                      std::span<const int64_t> rows) {
  std::set<std::string_view> names;
  for (const int64_t row : rows) names.insert(labels.words[static_cast<size_t>(labels.values[row])]);
  std::vector<std::string> classes(names.begin(), names.end());
  check_spellings(table, labels.name, classes);
  const auto value = [](const std::string& name) { return parse_number(name, DecimalMark::point); };
  if (std::ranges::all_of(classes, [&](const std::string& name) { return value(name).has_value(); }))
    std::ranges::stable_sort(classes, {}, value);

  constexpr size_t few = 10;
  if (table.asked(column) != Asked::categories && classes.size() > few && 2 * classes.size() > rows.size()) {
    reject(table.path(),
           "column {} has {} different values in {} rows, so they are not classes; give another --target or "
           "a workload whose loss is mse, or name it with --categories",
           in_quotes(table.names()[column]), classes.size(), rows.size());
  }
  return classes;
}

}  // namespace

std::optional<int64_t> find_target(const Table& table, const std::vector<int64_t>& taken) {
  const DataOptions& options = table.options();
  if (!options.table.target.empty()) return table.column(options.table.target, "--target");
  if (options.encoding && options.encoding->target) {
    // Another column could be a feature, or a target in other units.
    const std::optional<int64_t> saved = table.find_used(options.encoding->target->name);
    if (saved || table.saved() != nullptr) return saved;
  }
  const std::optional<int64_t> usual = table.find_usual({"target", "label", "class", "sentiment", "y"});
  const std::vector<int64_t> others = table.other_columns(taken);
  if (!usual || others.size() < 2 || is_any_of(table.names()[*usual], {"target", "label"})) return usual;
  // The others are as often a coordinate, a kind of ticket or a score. A target stands last, or `y` first.
  const bool y = same_letters(table.names()[*usual], "y");
  const auto is_axis = [&](int64_t column) { return is_any_of(table.names()[column], {"x", "z"}); };
  const bool in_place = usual == others.back() || (y && usual == others.front());
  const bool labels_texts =
      takes_texts(options) && (others.size() == 2 || same_letters(table.names()[*usual], "sentiment"));
  if (labels_texts || (in_place && !(y && others.size() > 2 && std::ranges::any_of(others, is_axis))))
    return usual;
  reject(table.path(),
         "ambiguous, since column {} may be the target or a feature; name the column to predict with "
         "--target; its columns are {}",
         in_quotes(table.names()[*usual]), in_quotes(table.names()));
}

void ask_for_target(const Table& table) {
  reject(table.path(), "name the column to predict with --target; its columns are {}",
         in_quotes(table.names()));
}

SampleRows find_samples(const Table& table, std::optional<int64_t> target) {
  const DataOptions& options = table.options();
  if (!target && !options.test_only) ask_for_target(table);
  SampleRows samples;
  std::vector<int64_t> skipped;
  std::map<std::string_view, bool> is_class;
  for (int64_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = target ? table.cell(row, *target) : "";
    if (is_missing(cell) && !is_class.contains(cell))
      is_class[cell] = !cell.empty() && names_class(table, row, *target);
    (!is_missing(cell) || is_class[cell] ? samples.rows : skipped).push_back(row);
  }
  if (samples.rows.empty()) {
    if (!options.test_only)
      reject(table.path(), "column {}, the target, has no values", in_quotes(table.names()[*target]));
    table.notice("it has no targets, so it is not scored (--target names their column)");
    return {skipped, false};
  }
  if (!skipped.empty()) {
    table.notice("skipped {} with no {}, the first on line {}", counted(std::ssize(skipped), "row"),
                 in_quotes(table.names()[*target]), table.line(skipped[0]));
  }
  return samples;
}

std::vector<int64_t> read_labels(const Table& table, int64_t column, std::span<const int64_t> rows,
                                 std::vector<std::string>& classes) {
  const Column read = read_words(table, column);
  if (classes.empty()) classes = find_classes(table, column, read, rows);
  if (classes.size() < 2) table.refuse(rows[0], column, "is the only class, but there must be two or more");
  const std::vector<int64_t> places = places_among(read.words, classes);
  std::vector<int64_t> labels;
  for (const int64_t row : rows) {
    labels.push_back(places[static_cast<size_t>(read.values[row])]);
    if (labels.back() < 0)
      table.refuse(row, column, "is none of the saved or given classes: " + in_quotes(classes));
  }
  return labels;
}

}  // namespace plumb
