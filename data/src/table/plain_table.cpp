#include "parts.h"
#include "table/csv_readers.h"
#include "table/features.h"
#include "table/targets.h"
#include "text/strings.h"

namespace plumb {

void read_plain_table(const Table& table, const DataOptions& options, Data& data) {
  const Encoding* saved = saved_columns(options);
  const std::optional<int64_t> target = find_target(table, options);
  const auto [rows, labelled] = find_samples(table, target, options);
  const bool classes = options.format.classes > 0;
  Encoding& encoding = data.encoding;
  if (saved != nullptr) encoding = *saved;
  if (!encoding.target && target) encoding.target = {.name = table.names()[*target]};

  NumberColumns numbers(table);
  const int64_t taken = target.value_or(-1);
  std::vector<Column> columns =
      read_features(table, numbers, {&taken, 1},
                    saved != nullptr ? std::optional(std::span(saved->columns)) : std::nullopt);
  for (Column& column : columns) column.values = select_rows(column.values, rows);
  std::vector<int64_t> labels(rows.size());
  if (labelled && classes) labels = read_labels(table, *target, rows, encoding.classes);
  const Split split = split_samples(table.path(), labels, {}, options, data.notices);

  const std::vector<int64_t>& fitted = options.test_only ? split.test : split.train;
  if (saved == nullptr) {
    if (options.test_only) table.notice("the weights have no saved scaling, so it is fitted on this file");
    encoding.columns = fit_columns(table, columns, fitted);
  }
  for (const Column& column : columns) {
    if (const int64_t missing = count_missing(column.values); missing > 0) {
      table.notice("column {} lacks {}, taken as {}", in_quotes(column.name), counted(missing, "value"),
                   column.words.empty() ? "the training part's mean" : "no category");
    }
  }
  const Matrix inputs = encode_columns(table, columns, encoding.columns);
  std::vector<float> targets;
  if (labelled && !classes) {
    const Column column{encoding.target->name, select_rows(numbers.read(*target), rows)};
    if (saved == nullptr) encoding.target = fit_column(table, column, fitted);
    targets = encode_columns(table, {&column, 1}, {&*encoding.target, 1}).values;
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
