#include "imported_format.h"
#include "table/csv_readers.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

void check_numeric_format(const std::filesystem::path& path, const DataOptions& options) {
  const SampleFormat& format = options.format;
  const bool series = format.input.rank() == 2;
  require_plain_format(path, "a table", format);
  if (!format.has_target) reject(path, "a table has a target, but the model takes none; give an array");
  if (format.input.rank() > 2) {
    reject(path,
           "it is a table, but the workload takes images of shape {}; a table needs an input of [features], "
           "and a series one of [time, features]",
           format.input.text());
  }
  if (series && format.classes > 0) {
    reject(path,
           "the workload classifies sequences of vectors, so give --word-vectors if this file holds texts; "
           "forecasting a series needs the loss mse");
  }
  if (format.classes == 0 && format.target.count() != 1)
    reject(path, "a table has one target, but the workload predicts {}; end it with one feature",
           format.target.text());
  if (!options.normalization.empty() || !options.augmentation.empty())
    reject(path, "it is a table, but the workload asks to normalise or augment images");
  if (!series && !options.table.time.empty())
    reject(path, "--time is for a workload whose input is [time, features], and this one's is {}",
           format.input.text());
  if (options.encoding && !options.encoding->columns.empty() &&
      options.encoding->series.has_value() != series)
    reject(path, "the saved weights are for a {}, but the workload's input is {}",
           series ? "table" : "series", format.input.text());
}

/// Whether a column is read as it was `asked` to be. Null is one that gives no feature.
bool obeys(const ColumnEncoding* read, Asked asked) {
  if (asked == Asked::nothing || asked == Asked::ignore) return asked == Asked::nothing || read == nullptr;
  if (read == nullptr || read->categories.empty() == (asked == Asked::categories)) return false;
  return asked != Asked::unscaled || (read->scaling.mean == 0 && read->scaling.deviation == 1);
}

/// Refuses an option that did not hold, and lists the columns that have no role and are not listed yet.
void account_for_columns(const Table& table, const std::vector<int64_t>& times, const Data& data) {
  const Encoding& encoding = data.encoding;
  std::map<std::optional<int64_t>, const ColumnEncoding*> roles{{table.find(encoding.text_column), nullptr}};
  for (const int64_t column : times) roles[column] = nullptr;
  for (const UnusedColumn& column : encoding.left_out) roles[table.find(column.name)] = nullptr;
  for (const ColumnEncoding& column : encoding.columns) roles[table.find(column.name)] = &column;
  ColumnEncoding target = encoding.target.value_or(ColumnEncoding());
  target.categories = encoding.classes;
  for (int64_t column = 0; column < table.columns(); ++column) {
    const std::string& name = table.names()[column];
    if (name == target.name) roles[column] = table.is_ignored(column) ? nullptr : &target;
    if (!roles.contains(column)) {
      table.leave_out(name, table.is_ignored(column)        ? "by --ignore"
                            : !encoding.text_column.empty() ? "not the texts"
                            : table.saved() != nullptr      ? "the weights do not take it"
                                                            : "an id; see --numbers and --categories");
    }
    if (obeys(roles[column], table.asked(column))) continue;
    reject(table.path(), "{} {} cannot hold, since {}",
           asking_options[static_cast<size_t>(table.asked(column))], in_quotes(name),
           table.saved() != nullptr
               ? "the saved weights read that column otherwise; leave out the option, or train without them"
               : "that column has another role, or no values");
  }
}

}  // namespace

Data load_csv(const std::filesystem::path& path, const DataOptions& options) {
  const bool texts = takes_texts(options);
  (texts ? check_text_format : check_numeric_format)(path, options);
  Data data{.format = options.format};
  const Table table(path, options, data);
  if (table.saved() != nullptr) data.encoding = *table.saved();
  if (options.encoding && (options.format.classes > 0 || options.format.is_binary()))
    data.encoding.classes = options.encoding->classes;
  data.encoding.left_out.clear();
  std::vector<int64_t> times;
  if (texts) {
    read_table_of_texts(table, data);
  } else if (options.format.input.rank() == 2) {
    times = read_series(table, data);
  } else {
    read_plain_table(table, data);
  }
  account_for_columns(table, times, data);
  if (options.test_only && data.test &&
      (!data.format.has_target || data.test->make_batch(1).target.defined())) {
    data.notices.push_back(path.string() +
                           " has no test part, so all its rows are scored, even any that were trained on");
  }
  return data;
}

}  // namespace plumb
