#include <numeric>

#include "fingerprint.h"
#include "probabilities.h"
#include "split.h"
#include "table/calendar.h"
#include "table/csv_readers.h"
#include "table/targets.h"
#include "table/timeline.h"
#include "table/window_set.h"
#include "text/strings.h"

namespace plumb {
namespace {

int64_t find_series_target(const Table& table, NumberColumns& numbers, const Times& times) {
  if (const std::optional<int64_t> named = find_target(table, times.columns)) return *named;
  if (table.saved() != nullptr) {
    reject(table.path(),
           "the saved weights forecast column {}, which it lacks or --ignore names; see --target",
           in_quotes(table.saved()->target->name));
  }
  std::vector<int64_t> numeric = table.other_columns(times.columns);
  std::erase_if(numeric, [&](int64_t column) { return !numbers.holds_numbers(column); });
  if (numeric.size() != 1) ask_for_target(table);
  return numeric[0];
}

/// The target first.
std::vector<Column> read_columns(const Table& table, NumberColumns& numbers, const Times& times) {
  std::vector<int64_t> taken = times.columns;
  const int64_t target = find_series_target(table, numbers, times);
  if (std::ranges::count(taken, target) > 0)
    reject(table.path(), "column {} holds the times, so it cannot be --target",
           in_quotes(table.names()[target]));
  taken.push_back(target);
  std::vector<Column> columns = read_features(table, numbers, taken);
  columns.insert(columns.begin(), numbers.read(target));
  for (const Column& column : columns) {
    if (column.missing() == 0) continue;
    table.notice("column {} lacks {}: each repeats the one before it, and is never a target",
                 in_quotes(column.name), counted(column.missing(), "value"));
  }
  return columns;
}

void check_times(const Table& table, const Timeline& timeline, const SeriesEncoding& saved) {
  if (!saved.cycles.empty() && !timeline.has_dates())
    reject(table.path(), "the saved weights need dates, which were in column {}; see --time",
           in_quotes(saved.time));
  const std::string step = timeline.interval_text();
  if (!step.empty() && !saved.step.empty() && step != saved.step) {
    reject(table.path(),
           "its rows are {} apart, but the saved weights were trained on steps of {}; give --gaps ignore to "
           "use it anyway",
           step, in_quotes(saved.step));
  }
}

/// The steps that are predicted, in time order: the earliest train, and the latest test.
Split split_in_time(const Table& table, const Timeline& timeline, std::span<const double> target) {
  const DataOptions& options = table.options();
  const int64_t window = options.format.input[0];
  std::vector<int64_t> left;
  for (int64_t step = 0; step < timeline.size(); ++step) {
    if (timeline.steps_before(step) >= window && !std::isnan(target[step])) left.push_back(step);
  }
  if (options.test_only) return {.test = left};

  const size_t all = left.size();
  const auto hold_out = [&](double share) {
    const size_t count = std::max<size_t>(1, std::llround(share * static_cast<double>(left.size())));
    if (count >= left.size()) {
      reject(table.path(),
             "its {} give {} of {} steps, too few to train and test on; use a longer series, or a workload "
             "whose input is shorter",
             counted(table.rows(), "row"), counted(static_cast<int64_t>(all), "window"), window);
    }
    std::vector<int64_t> taken(left.end() - count, left.end());
    left.resize(left.size() - count);
    return taken;
  };
  Split split;
  split.test = hold_out(test_share);
  if (options.validation > 0) split.validation = hold_out(options.validation);
  split.train = std::move(left);
  table.notice("the last {} of its {} windows, from {} on, are the test part", split.test.size(), all,
               timeline.name(split.test[0]));
  return split;
}

/// From the steps before `end` alone.
void fit_series(const Table& table, const Timeline& timeline, std::vector<Column>& columns, int64_t end,
                Encoding& encoding) {
  std::vector<int64_t> steps(end);
  std::iota(steps.begin(), steps.end(), 0);
  if (table.saved() == nullptr) {
    encoding.columns = fit_columns(table, columns, steps);
    encoding.series = {.step = timeline.interval_text()};
    if (timeline.has_dates())
      encoding.series->cycles =
          useful_cycles(timeline.interval(), timeline.local_time(end - 1) - timeline.local_time(0));
  }
  const bool is_probability = table.options().format.target_is_probability;
  if (is_probability) {
    require_probabilities(table.path(), "column " + in_quotes(columns[0].name), columns[0].values,
                          "give another --target");
  }
  encoding.target = encoding.columns[0] =
      is_probability ? ColumnEncoding{columns[0].name} : fit_target(table, columns[0], steps);
}

std::shared_ptr<const Matrix> encode_series(const Table& table, const Timeline& timeline,
                                            std::vector<Column> columns, const Encoding& encoding) {
  // Only ever from the past, so that no window holds a trace of its target.
  for (Column& column : columns) {
    for (size_t step = 1; step < column.values.size(); ++step) {
      if (std::isnan(column.values[step])) column.values[step] = column.values[step - 1];
    }
  }
  const std::vector<std::string>& names = encoding.series->cycles;
  Matrix series = encode_columns(table, columns, encoding.columns, 2 * std::ssize(names));
  for (int64_t step = 0; step < timeline.size(); ++step)
    write_phases(names, timeline.local_time(step), series.row(step).last(2 * names.size()));
  return std::make_shared<const Matrix>(std::move(series));
}

}  // namespace

std::vector<int64_t> read_series(const Table& table, Data& data) {
  const DataOptions& options = table.options();
  const Encoding* saved = table.saved();
  const int64_t window = options.format.input[0];
  NumberColumns numbers(table);
  Times times = read_times(table, numbers);
  std::vector<int64_t> time_columns = times.columns;
  std::vector<Column> columns = read_columns(table, numbers, times);
  const bool trained_without_steps =
      saved != nullptr && !saved->series->time.empty() && saved->series->step.empty();
  const Timeline timeline(table, std::move(times), trained_without_steps ? Gaps::ignore : options.table.gaps,
                          window / 2);
  if (saved != nullptr) check_times(table, timeline, *saved->series);
  for (Column& column : columns) timeline.resample(column);

  // Rows for times still to come may follow the last value.
  int64_t end = timeline.size();
  while (end > 0 && std::isnan(columns[0].values[end - 1])) --end;
  if (end == 0) reject(table.path(), "column {}, the target, has no values", in_quotes(columns[0].name));
  const Split split = split_in_time(table, timeline, columns[0].values);
  const int64_t last_steps = timeline.steps_before(end - 1) + 1;
  if (last_steps < window) {
    if (split.test.empty())
      reject(table.path(), "it ends with {} in a row, but the workload takes {}", counted(last_steps, "step"),
             window);
    table.notice("it ends with only {} in a row, so the next cannot be forecast",
                 counted(last_steps, "step"));
  }

  fit_series(table, timeline, columns, options.test_only ? end : split.train.back() + 1, data.encoding);
  data.encoding.series->time = time_columns.empty() ? "" : table.names()[time_columns[0]];
  const std::shared_ptr<const Matrix> series =
      encode_series(table, timeline, std::move(columns), data.encoding);
  data.format.input = {window, series->width};
  const auto part = [&](std::span<const int64_t> ends, bool has_targets = true) {
    return ends.empty() ? nullptr : std::make_shared<WindowSet>(series, data.format, ends, has_targets);
  };
  data.train = part(split.train);
  data.validation = part(split.validation);
  data.test = part(split.test);
  for (const int64_t step : split.test) {
    data.test_names.push_back(timeline.name(step));
    data.last_values.push_back(series->values[(step - 1) * series->width]);
  }
  if (last_steps >= window) {
    data.forecast = part({&end, 1}, /*has_targets=*/false);
    data.forecast_name = timeline.name_after(end - 1);
  }

  Fingerprint fingerprint;
  fingerprint.add(series->values);
  for (const std::vector<int64_t>* steps : {&split.train, &split.validation, &split.test})
    fingerprint.add(*steps);
  fingerprint.add(std::array{data.encoding.target->scaling.mean, data.encoding.target->scaling.deviation});
  data.fingerprint = fingerprint.text();
  return time_columns;
}

}  // namespace plumb
