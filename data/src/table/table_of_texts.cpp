#include "table/csv_readers.h"
#include "table/targets.h"
#include "text/strings.h"
#include "text/texts.h"

namespace plumb {
namespace {

/// The columns other than `taken` that could hold texts or labels.
std::vector<int64_t> other_columns(const Table& table, std::optional<int64_t> taken) {
  std::vector<int64_t> others;
  for (int64_t column = 0; column < table.columns(); ++column) {
    if (column != taken && !table.is_ignored(column) && !table.is_row_number(column))
      others.push_back(column);
  }
  return others;
}

int64_t find_text(const Table& table, const DataOptions& options, std::optional<int64_t> target) {
  if (!options.table.text.empty()) return table.column(options.table.text, "--text");
  if (options.encoding) {
    if (const std::optional<int64_t> saved = table.find(options.encoding->text_column)) return *saved;
  }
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
  const std::vector<int64_t> others = other_columns(table, target);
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

}  // namespace

void read_table_of_texts(const Table& table, const DataOptions& options, Data& data) {
  std::optional<int64_t> target = find_target(table, options);
  const int64_t text = find_text(table, options, target);
  // Beside texts to predict, a column with another name is more likely to name them than to label them.
  if (const auto others = other_columns(table, text); !target && !options.test_only && others.size() == 1)
    target = others[0];
  if (target == text)
    reject(table.path(), "column {} cannot be both --text and --target", in_quotes(table.names()[text]));
  if (options.table.text.empty())
    table.notice("the texts are column {} (see --text)", in_quotes(table.names()[text]));
  const auto [rows, labelled] = find_samples(table, target, options);

  Encoding& encoding = data.encoding;
  if (options.encoding) encoding.classes = options.encoding->classes;
  encoding.text_column = table.names()[text];
  if (target) encoding.target = {.name = table.names()[*target]};
  Texts texts;
  if (labelled) texts.labels = read_labels(table, *target, rows, encoding.classes);
  for (const int64_t row : rows) texts.corpus.add(table.cell(row, text));
  texts.split = split_samples(table.path(), labelled ? texts.labels : std::vector<int64_t>(rows.size()), {},
                              options, data.notices);
  for (const int64_t sample : texts.split.test)
    data.test_names.push_back(fmt::format("line {}", table.line(rows[sample])));
  encode_texts(table.path(), texts, options, data);
}

}  // namespace plumb
