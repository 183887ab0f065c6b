#include <numeric>

#include "table/csv_readers.h"
#include "table/targets.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

int64_t find_text(const Table& table, std::optional<int64_t> target) {
  const DataOptions& options = table.options();
  if (!options.table.text.empty()) return table.column(options.table.text, "--text");
  if (const auto saved = table.find_used(options.encoding ? options.encoding->text_column : ""))
    return *saved;
  if (const auto usual =
          table.find_usual({"text", "review", "sentence", "message", "comment", "tweet", "content"}))
    return *usual;
  // Texts without labels give no sign of whether the first is one of them.
  if (options.test_only && !target && table.has_header() && !options.table.header) {
    reject(table.path(),
           "ambiguous, since {} may be a header or the first text; name the column of texts with --text, or "
           "give --header 0",
           in_quotes(table.names()));
  }
  const std::vector<int64_t> others = table.other_columns({target.value_or(-1)});
  if (others.size() == 1) return others[0];
  if (others.size() != 2 || target)
    reject(table.path(), "name the column of texts with --text; its columns are {}",
           in_quotes(table.names()));
  // Of a text and a label, the text is the longer.
  return std::ranges::max(others, {}, [&](int64_t column) {
    size_t bytes = 0;
    for (int64_t row = 0; row < table.rows(); ++row) bytes += table.cell(row, column).size();
    return bytes;
  });
}

void read_running_text(const Table& table, Data& data) {
  const DataOptions& options = table.options();
  if (!options.table.target.empty())
    reject(table.path(), "the model predicts the texts themselves, so leave out --target");
  const int64_t text = find_text(table, std::nullopt);
  data.encoding.text_column = table.names()[text];
  TextCutter cutter(options);
  Texts texts;
  for (int64_t row = 0; row < table.rows(); ++row) cutter.add(table.cell(row, text), texts.corpus);
  std::vector<int64_t>& all = options.test_only ? texts.split.test : texts.split.train;
  all.resize(table.rows());
  std::iota(all.begin(), all.end(), 0);
  cutter.encode(table.path(), std::move(texts), data);
}

}  // namespace

void read_table_of_texts(const Table& table, Data& data) {
  const DataOptions& options = table.options();
  if (models_language(options.format)) return read_running_text(table, data);
  std::optional<int64_t> target = find_target(table);
  const int64_t text = find_text(table, target);
  // Beside texts to predict, a column with another name is more likely to name them than to label them.
  if (const auto others = table.other_columns({text}); !target && !options.test_only && others.size() == 1)
    target = others[0];
  if (target == text)
    reject(table.path(), "column {} cannot be both --text and --target", in_quotes(table.names()[text]));
  const auto [rows, labelled] = find_samples(table, target);

  Encoding& encoding = data.encoding;
  encoding.text_column = table.names()[text];
  if (target) encoding.target = {.name = table.names()[*target]};
  Texts texts;
  if (labelled) texts.labels = read_labels(table, *target, rows, encoding.classes);
  TextCutter cutter(options);
  for (const int64_t row : rows) cutter.add(table.cell(row, text), texts.corpus);
  texts.split = split_samples(table.path(), labelled ? texts.labels : std::vector<int64_t>(rows.size()), {},
                              options, data.notices);
  for (const int64_t sample : texts.split.test)
    data.test_names.push_back(fmt::format("line {}", table.line(rows[sample])));
  cutter.encode(table.path(), std::move(texts), data);
}

}  // namespace plumb
