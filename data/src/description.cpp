#include "description.h"

#include <fmt/format.h>

#include "numbered_classes.h"
#include "text/alphabet.h"
#include "text/strings.h"
#include "text_and_tables.h"

namespace plumb {
namespace {

/// The first few, so that a wide table still takes a few lines.
std::string first_few(std::vector<std::string> items) {
  constexpr size_t most = 12;
  const size_t all = items.size();
  items.resize(std::min(all, most));
  return fmt::format("{}{}", fmt::join(items, ", "),
                     all > most ? fmt::format(" and {} more", all - most) : "");
}

std::string scaling_text(const Scaling& scaling) {
  if (scaling.mean == 0 && scaling.deviation == 1) return "not scaled";
  return fmt::format("mean {:.4g}, deviation {:.4g}", scaling.mean, scaling.deviation);
}

std::string kind_and_size(const Data& data, bool texts) {
  const Encoding& encoding = data.encoding;
  const char* kind = encoding.series                 ? "a series"
                     : !encoding.columns.empty()     ? "a table"
                     : texts                         ? "texts"
                     : data.format.input.rank() == 3 ? "images"
                                                     : "arrays";
  std::vector<std::string> parts;
  if (data.train) parts.push_back(fmt::format("{} to train on", data.train->size()));
  if (data.validation) parts.push_back(fmt::format("{} to validate", data.validation->size()));
  if (data.test) parts.push_back(fmt::format("{} to test", data.test->size()));
  return fmt::format("read as {}, in samples of {}{}{}", kind, data.format.input.text(),
                     parts.empty() ? "" : ": ", fmt::join(parts, ", "));
}

std::string target_text(const Data& data) {
  const Encoding& encoding = data.encoding;
  const std::string column = encoding.target ? "column " + in_quotes(encoding.target->name) + ", " : "";
  if (!data.format.has_target) return "";
  if (data.format.is_binary() && encoding.classes.size() == 2)
    return fmt::format("{}2 classes, {} as 0 and {} as 1", column, in_quotes(encoding.classes[0]),
                       in_quotes(encoding.classes[1]));
  if (data.format.classes > NumberedClasses::max_count) {
    return column + (encoding.classes.empty() ? "whole numbers, as they are"
                                              : "classes numbered from 0: " + in_quotes(encoding.classes));
  }
  if (data.format.labels.rank() > 0)
    return fmt::format("labels of {}, in {} classes", data.format.labels.text(), data.format.classes);
  if (const int64_t named = std::ssize(encoding.classes); named > 0 && named < data.format.classes) {
    return fmt::format("{}{} classes, the first of the model's {}: {}", column, named, data.format.classes,
                       in_quotes(encoding.classes));
  }
  if (data.format.classes > 0) {
    return fmt::format("{}{} classes{}{}", column, data.format.classes, encoding.classes.empty() ? "" : ": ",
                       in_quotes(encoding.classes));
  }
  if (encoding.target) return fmt::format("{}a number ({})", column, scaling_text(encoding.target->scaling));
  const double divisor = encoding.target_divisor.value_or(1);
  return fmt::format(
      "numbers of {}, {}", data.format.target.text(),
      divisor == 1 ? "as they are" : fmt::format("divided by {} (see --target-scale)", divisor));
}

std::string token_labels_text(const std::optional<TokenLabels>& labels) {
  if (!labels) return "";
  return labels == TokenLabels::next ? "the next token" : "the same tokens, for the model to shift";
}

std::string time_text(const SeriesEncoding& series) {
  if (series.time.empty()) return "no column (see --time), so the rows are even steps, oldest first";
  return fmt::format(
      "column {}, {}{}{}", in_quotes(series.time),
      series.step.empty() ? "with each row a step" : "in steps of " + series.step,
      series.cycles.empty() ? ", with no calendar features" : ", with features for the time of the ",
      fmt::join(series.cycles, " and "));
}

std::string words_text(const Data& data, const TextOptions& options) {
  const Encoding& encoding = data.encoding;
  const std::string column =
      encoding.text_column.empty() ? "" : "column " + in_quotes(encoding.text_column) + ", ";
  if (!options.tokenizer.empty()) return column + "as the tokens of " + options.tokenizer.filename().string();
  if (encoding.reads_bytes) return column + "as the bytes of UTF-8 (see --tokens)";
  if (!encoding.alphabet.empty())
    return column + "an alphabet of " + counted(Alphabet(encoding.alphabet).size(), "character") +
           " (see --tokens)";
  if (encoding.vocabulary)
    return column + "a vocabulary of " +
           counted(encoding.vocabulary->size() - Vocabulary::first_word_id, "word");
  if (encoding.word_vectors.empty()) return "";
  return column + "as the vectors of " + encoding.word_vectors.substr(0, encoding.word_vectors.rfind(' '));
}

std::string pixels_text(const Encoding& encoding, const Normalization& normalization) {
  const PixelEncoding& pixels = encoding.pixels.value();
  std::string text = pixels.bytes ? "bytes" : "numbers";
  text += pixels.divisor == 1 ? ", as they are"
                              : fmt::format(", taken as pixels and divided by {}", pixels.divisor);
  if (encoding.came_normalized) return text + ", taken to be normalised already";
  if (!normalization.mean.empty())
    text += fmt::format(", less a mean of {}", fmt::join(normalization.mean, " "));
  if (!normalization.std.empty())
    text += fmt::format(", over a deviation of {}", fmt::join(normalization.std, " "));
  return text;
}

}  // namespace

std::vector<std::string> describe_reading(const Data& data, const DataOptions& options, bool texts) {
  const Encoding& encoding = data.encoding;
  std::vector<std::string> lines{kind_and_size(data, texts)};
  const auto add = [&](std::string_view label, const std::string& text) {
    if (!text.empty()) lines.push_back(fmt::format("  {}: {}", label, text));
  };
  std::vector<std::string> numbers, categories, left_out;
  for (const ColumnEncoding& column : encoding.columns) {
    if (column.categories.empty()) {
      numbers.push_back(fmt::format("{} ({})", in_quotes(column.name), scaling_text(column.scaling)));
    } else {
      categories.push_back(fmt::format("{} ({})", in_quotes(column.name),
                                       column.categories.size() <= 4
                                           ? in_quotes(column.categories)
                                           : std::to_string(column.categories.size())));
    }
  }
  left_out.reserve(encoding.left_out.size());
  for (const UnusedColumn& column : encoding.left_out)
    left_out.push_back(fmt::format("{} ({})", in_quotes(column.name), column.reason));

  add("target", texts && models_language(data.format) ? token_labels_text(options.texts.token_labels)
                                                      : target_text(data));
  if (encoding.series) add("time", time_text(*encoding.series));
  if (texts) add("texts", words_text(data, options.texts));
  add("numbers", first_few(numbers));
  add("categories", first_few(categories));
  add("left out", first_few(left_out));
  if (encoding.pixels) add("inputs", pixels_text(encoding, options.normalization));
  lines.insert(lines.end(), data.description.begin(), data.description.end());
  return lines;
}

}  // namespace plumb
