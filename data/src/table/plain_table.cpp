#include <functional>

#include "parts.h"
#include "table/csv_readers.h"
#include "table/features.h"
#include "table/targets.h"
#include "text/strings.h"

namespace plumb {
namespace {

/// Whether a column that is not named as an id is one. In a file `sorted` by the target, it gives that away.
bool counts_rows(const Table& table, const Column& column, bool sorted) {
  const int64_t place = *table.find(column.name);
  const auto is_whole = [](double value) { return value == std::floor(value); };
  if (table.rows() < 10 || !column.words.empty() || table.asked(place) != Asked::nothing ||
      !std::ranges::all_of(column.values, is_whole))
    return false;
  std::vector<double> rising = column.values;
  const auto [least, most] = std::ranges::minmax(rising);
  if (most - least + 1 < static_cast<double>(rising.size())) return false;
  std::ranges::sort(rising);
  if (std::ranges::adjacent_find(rising) != rising.end()) return false;
  const bool consecutive = most - least + 1 == static_cast<double>(rising.size());
  if (consecutive && (least == 0 || least == 1)) return true;
  const bool in_order = rising == column.values || std::ranges::is_sorted(column.values, std::greater{});
  if (!sorted || !in_order ||
      (table.options().format.classes == 0 && (!consecutive || same_letters(column.name, "year"))))
    return false;
  reject(table.path(),
         "ambiguous, since the rows are sorted by the target, and column {0} may only number them; give "
         "--ignore {0} or --numbers {0}",
         in_quotes(column.name));
}

}  // namespace

void read_plain_table(const Table& table, Data& data) {
  const DataOptions& options = table.options();
  const std::optional<int64_t> target = find_target(table);
  const auto [rows, labelled] = find_samples(table, target);
  const bool classes = options.format.classes > 0;
  Encoding& encoding = data.encoding;
  NumberColumns numbers(table);
  std::vector<Column> columns = read_features(table, numbers, {target.value_or(-1)});
  std::vector<int64_t> labels(rows.size());
  if (labelled && classes) labels = read_labels(table, *target, rows, encoding.classes);
  Column values{target ? table.names()[*target] : "", {}};
  if (labelled && !classes) values.values = select_rows(numbers.read(*target), rows);
  const Split split = split_samples(table.path(), labels, {}, options, data.notices);
  const std::vector<int64_t>& fitted = options.test_only ? split.test : split.train;

  if (table.saved() == nullptr && columns.size() > 1) {
    std::vector<int64_t> runs;
    std::ranges::unique_copy(labels, std::back_inserter(runs));
    const bool sorted = labelled && (classes ? runs.size() <= encoding.classes.size()
                                             : std::ranges::is_sorted(values.values) ||
                                                   std::ranges::is_sorted(values.values, std::greater{}));
    const auto counts = [&](const Column& column) { return counts_rows(table, column, sorted); };
    const auto end = std::ranges::stable_partition(columns, std::not_fn(counts)).begin();
    if (end != columns.begin()) {
      for (const Column& column : std::span(end, columns.end()))
        table.leave_out(column.name, "it counts the rows; see --numbers");
      columns.erase(end, columns.end());
    }
  }
  for (Column& column : columns) column.values = select_rows(column.values, rows);
  if (table.saved() == nullptr) encoding.columns = fit_columns(table, columns, fitted);
  for (const Column& column : columns) {
    if (column.missing() == 0) continue;
    table.notice("column {} lacks {}, taken as {}", in_quotes(column.name),
                 counted(column.missing(), "value"),
                 column.words.empty() ? "the training part's mean" : "no category");
  }
  const Matrix inputs = encode_columns(table, columns, encoding.columns);
  std::vector<float> targets;
  if (labelled && !classes) {
    encoding.target = fit_target(table, values, fitted);
    targets = encode_columns(table, {&values, 1}, {&*encoding.target, 1}).values;
  } else if (labelled || (target && !encoding.target)) {
    encoding.target = {.name = values.name};
  }

  data.format.input = {inputs.width};
  if (classes && !encoding.classes.empty()) data.format.classes = std::ssize(encoding.classes);
  const auto part = [&](const std::vector<int64_t>& samples) -> std::shared_ptr<const Dataset> {
    if (samples.empty()) return nullptr;
    const int64_t count = std::ssize(samples);
    const Shape shape = data.format.target_type(count).shape;
    return tensor_dataset(
        Tensor::from({count, inputs.width}, select_rows(inputs.values, samples, inputs.width)),
        !labelled ? Tensor()
        : classes ? Tensor::from(shape, select_rows(labels, samples))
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
