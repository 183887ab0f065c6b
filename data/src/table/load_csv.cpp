#include "table/csv_readers.h"
#include "table/features.h"
#include "text/texts.h"

namespace plumb {
namespace {

/// The names that show which line is the header.
TableOptions with_saved_names(const DataOptions& options) {
  TableOptions table = options.table;
  if (!options.encoding) return table;
  const Encoding& saved = *options.encoding;
  if (table.target.empty() && saved.target) table.target = saved.target->name;
  if (table.text.empty()) table.text = saved.text_column;
  if (table.time.empty() && saved.series) table.time = saved.series->time;
  return table;
}

void check_numeric_format(const std::filesystem::path& path, const DataOptions& options) {
  const SampleFormat& format = options.format;
  const bool series = format.input.rank() == 2;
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
  if (const Encoding* saved = saved_columns(options); saved != nullptr && saved->series.has_value() != series)
    reject(path, "the saved weights are for a {}, but the workload's input is {}",
           series ? "table" : "series", format.input.text());
}

}  // namespace

Data load_csv(const std::filesystem::path& path, const DataOptions& options) {
  const bool texts = takes_texts(options);
  if (texts) {
    check_text_format(path, options);
  } else {
    check_numeric_format(path, options);
  }
  Data data{.format = options.format};
  const Table table(path, with_saved_names(options), data.notices);
  (texts                              ? read_table_of_texts
   : options.format.input.rank() == 2 ? read_series
                                      : read_plain_table)(table, options, data);
  return data;
}

}  // namespace plumb
