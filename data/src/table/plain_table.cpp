#include <numeric>
#include <set>

#include "numbered_classes.h"
#include "parts.h"
#include "probabilities.h"
#include "table/csv_readers.h"
#include "table/features.h"
#include "table/targets.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// Whether the targets of neighbours in that order are far more alike than chance has them (von Neumann's
/// ratio).
bool sorts_targets(std::span<const int64_t> order, std::span<const double> targets) {
  const double mean = std::reduce(targets.begin(), targets.end()) / static_cast<double>(targets.size());
  double steps = 0, spread = 0;
  for (size_t i = 0; i < order.size(); ++i) {
    steps += std::pow(targets[order[i]] - targets[order[i > 0 ? i - 1 : 0]], 2);
    spread += std::pow(targets[i] - mean, 2);
  }
  return 2 * steps < spread;
}

/// Whether a column only numbers the rows. Throws InputError if it may, and would give the targets away.
bool numbers_rows(const Table& table, const Column& column, std::span<const double> targets) {
  const std::vector<double>& values = column.values;
  if (values.size() < 10 || !column.words.empty() || table.asked(column.name) != Asked::nothing ||
      !std::ranges::all_of(values, [](double value) { return value == std::floor(value); }))
    return false;
  // The rows that have no target are gone.
  const auto [least, most] = std::ranges::minmax(values);
  const bool consecutive = most - least < static_cast<double>(table.rows());
  const bool in_order = std::ranges::is_sorted(values) || std::ranges::is_sorted(values, std::greater{});
  if (most - least + 1 < static_cast<double>(values.size()) || (!consecutive && !in_order)) return false;
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto value_in = [&](int64_t row) { return values[row]; };
  std::ranges::sort(order, {}, value_in);
  if (std::ranges::adjacent_find(order, {}, value_in) != order.end()) return false;
  const std::string name = as_in_words(column.name);
  if (consecutive &&
      (name.ends_with("id") || name.starts_with("row") || is_any_of(name, {"no", "no.", "nr", "#"})))
    return true;
  const bool may_count = table.options().format.classes > 0 || (consecutive && name != "year");
  if (!may_count || !sorts_targets(order, targets)) return false;
  reject(table.path(),
         "ambiguous, since column {0} sorts the rows by their target, and may only number them; give "
         "--ignore {0} or --numbers {0}",
         in_quotes(column.name));
}

/// An imported model may take either a column's numbers or its classes, which the column then settles.
bool holds_classes(const Table& table, NumberColumns& numbers, int64_t target, std::span<const int64_t> rows,
                   const Encoding& encoding) {
  const SampleFormat& format = table.options().format;
  const bool takes_probability = format.classes == 0 && format.is_binary();
  if (!takes_probability && format.classes <= NumberedClasses::max_count) return format.classes > 0;
  if (!encoding.classes.empty()) return true;
  if (table.saved() != nullptr && table.options().test_only) return false;
  if (!numbers.holds_numbers(target) || table.asked(target) == Asked::categories) return true;
  const std::vector<double> values = select_rows(numbers.read(target).values, rows);
  const std::set distinct(values.begin(), values.end());
  return takes_probability && distinct.size() == 2 && (*distinct.begin() < 0 || *distinct.rbegin() > 1);
}

std::vector<int64_t> whole_targets(const Table& table, int64_t target, std::span<const int64_t> rows,
                                   std::span<const double> values) {
  const int64_t limit = table.options().format.classes;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0 || values[i] >= static_cast<double>(limit) || values[i] != std::floor(values[i]))
      table.refuse(rows[i], target,
                   fmt::format("is not a whole number from 0 to {}, as the model's target is", limit - 1));
  }
  return {values.begin(), values.end()};
}

}  // namespace

void read_plain_table(const Table& table, Data& data) {
  const DataOptions& options = table.options();
  const std::optional<int64_t> target = find_target(table);
  const auto [rows, labelled] = find_samples(table, target);
  const bool whole = options.format.classes > 0;
  Encoding& encoding = data.encoding;
  NumberColumns numbers(table);
  std::vector<Column> columns = read_features(table, numbers, {target.value_or(-1)});
  const bool classes = labelled ? holds_classes(table, numbers, *target, rows, encoding) : whole;
  std::vector<int64_t> labels(rows.size());
  if (labelled && classes) labels = read_labels(table, *target, rows, encoding.classes);
  Column values{target ? table.names()[*target] : "", {}};
  if (labelled && !classes) values.values = select_rows(numbers.read(*target).values, rows);
  if (options.format.is_binary()) {
    require_two_classes(table.path(), encoding.classes);
    require_probabilities(table.path(), "column " + in_quotes(values.name), values.values,
                          "give a --target of such values, or of two classes");
    // So that each part gets its share of a rare class.
    std::ranges::transform(values.values, labels.begin(), [](double value) { return value > 0.5 ? 1 : 0; });
  }
  const Split split = split_samples(table.path(), labels, {}, options, data.notices);
  const std::vector<int64_t>& fitted = options.test_only ? split.test : split.train;

  for (Column& column : columns) column.values = select_rows(column.values, rows);
  if (table.saved() == nullptr && columns.size() > 1) {
    const std::vector<double> known =
        values.values.empty() ? std::vector<double>(labels.begin(), labels.end()) : values.values;
    std::erase_if(columns, [&](const Column& column) { return numbers_rows(table, column, known); });
  }
  if (table.saved() == nullptr) encoding.columns = fit_columns(table, columns, fitted);
  for (const Column& column : columns) {
    if (column.missing() == 0) continue;
    table.notice("column {} lacks {}, taken as {}", in_quotes(column.name),
                 counted(column.missing(), "value"),
                 column.words.empty() ? "the training part's mean" : "no category");
  }
  const Matrix inputs = encode_columns(table, columns, encoding.columns);
  std::vector<float> targets;
  if (labelled && !classes && whole) labels = whole_targets(table, *target, rows, values.values);
  if (labelled && classes && !whole) targets.assign(labels.begin(), labels.end());
  if (labelled && !classes && !whole) {
    // An imported model's loss may need the values as they are, as binary cross-entropy does.
    encoding.target = options.imported ? ColumnEncoding{values.name} : fit_target(table, values, fitted);
    targets = encode_columns(table, {&values, 1}, {&*encoding.target, 1}).values;
  } else if (labelled || (target && !encoding.target)) {
    encoding.target = {.name = values.name};
  }

  data.format.input = {inputs.width};
  if (whole && !encoding.classes.empty()) data.format.classes = std::ssize(encoding.classes);
  const auto part = [&](const std::vector<int64_t>& samples) -> std::shared_ptr<const Dataset> {
    if (samples.empty()) return nullptr;
    const int64_t count = std::ssize(samples);
    const Shape shape = data.format.target_type(count).shape;
    return tensor_dataset(
        Tensor::from({count, inputs.width}, select_rows(inputs.values, samples, inputs.width)),
        !labelled ? Tensor()
        : whole   ? Tensor::from(shape, select_rows(labels, samples))
                  : Tensor::from(shape, select_rows(targets, samples)));
  };
  data.train = part(split.train);
  data.validation = part(split.validation);
  data.test = part(split.test);
  for (const int64_t sample : split.test)
    data.test_names.push_back(fmt::format("line {}", table.line(rows[sample])));

  Fingerprint fingerprint;
  fingerprint.add(inputs.values);
  fingerprint.add(labels);
  fingerprint.add(targets);
  for (const ColumnEncoding& column : encoding.columns)
    fingerprint.add(std::array{column.scaling.mean, column.scaling.deviation});
  if (encoding.target)
    fingerprint.add(std::array{encoding.target->scaling.mean, encoding.target->scaling.deviation});
  data.fingerprint = fingerprint.text();
}

}  // namespace plumb
