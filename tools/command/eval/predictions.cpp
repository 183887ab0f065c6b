#include "eval/predictions.h"

#include <algorithm>
#include <fmt/format.h>

#include "eval/scores.h"

namespace plumb::cli {
namespace {

/// A name as a cell that a spreadsheet will not take for a formula.
std::string cell(std::string text) {
  const bool is_number = text.size() > 1 && text.find_first_not_of("0123456789.", 1) == std::string::npos;
  const bool is_signed_number = is_number && (text[0] == '-' || text[0] == '+');
  if (text.find_first_of("=+-@\t\r") == 0 && !is_signed_number) text.insert(0, "'");
  // Some spreadsheets split at semicolons and tabs too.
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string name_or_number(const std::vector<std::string>& names, int64_t index) {
  return index < std::ssize(names) ? names[index] : std::to_string(index);
}

std::string numbered_columns(std::string_view name, int64_t count) {
  if (count == 1) return fmt::format(",{}", name);
  std::string columns;
  for (int64_t index = 0; index < count; ++index) columns += fmt::format(",{}_{}", name, index);
  return columns;
}

std::string header(const Data& data, bool labelled, int64_t width) {
  if (data.format.classes == 0)
    return (labelled ? numbered_columns("target", width) : "") + numbered_columns("predicted", width);
  std::string columns = labelled ? ",label,predicted" : ",predicted";
  for (int64_t index = 0; index < width; ++index)
    columns += "," + cell("logit_" + name_or_number(data.encoding.classes, index));
  return columns;
}

std::string class_cells(const Data& data, const Tensor& labels, int64_t row, std::span<const float> logits) {
  const auto named = [&](int64_t label) { return "," + cell(name_or_number(data.encoding.classes, label)); };
  return fmt::format("{}{},{}", labels.defined() ? named(labels.data<int64_t>()[row]) : "",
                     named(std::ranges::max_element(logits) - logits.begin()), fmt::join(logits, ","));
}

std::string number_cells(const Data& data, const Tensor& targets, int64_t row,
                         std::span<const float> outputs) {
  const Scaling scaling = target_scaling(data.encoding);
  std::string cells;
  const auto add = [&](std::span<const float> values) {
    for (const float value : values) cells += fmt::format(",{:.7g}", scaling.undo(value));
  };
  if (targets.defined()) add(targets.data().subspan(row * outputs.size(), outputs.size()));
  add(outputs);
  return cells;
}

}  // namespace

void write_predictions(const AppendBytes& append, const Data& data, Batches& batches, const Tensor& outputs) {
  const int64_t width = outputs.shape().count() / outputs.shape()[0];
  const auto cells = data.format.classes > 0 ? class_cells : number_cells;
  append(fmt::format("sample{}\n", header(data, batches.get(0, 0).target.defined(), width)));
  int64_t sample = 0;
  for (int64_t index = 0; index < batches.count(); ++index) {
    const Batch& batch = batches.get(0, index);
    for (int64_t row = 0; row < batch.rows(); ++row, ++sample) {
      append(fmt::format("{}{}\n", cell(name_or_number(data.test_names, sample)),
                         cells(data, batch.target, row, outputs.data().subspan(sample * width, width))));
    }
  }
}

bool holds_predictions(const std::filesystem::path& file) {
  std::array<char, 32> start{};
  std::ifstream(file).read(start.data(), start.size());
  const std::string_view text(start.data(), start.size());
  return std::ranges::any_of(std::array{"sample,label,predicted,", "sample,target,predicted",
                                        "sample,target_0,", "sample,predicted"},
                             [&](const char* columns) { return text.starts_with(columns); });
}

}  // namespace plumb::cli
