#include "eval/predictions.h"

#include <algorithm>
#include <fmt/format.h>
#include <fstream>
#include <map>

#include "eval/confusion.h"
#include "eval/names.h"
#include "eval/scores.h"
#include "plumb/data/decode_text.h"

namespace plumb::cli {
namespace {

std::string numbered_columns(std::string_view name, int64_t count) {
  if (count == 1) return fmt::format(",{}", name);
  std::string columns;
  for (int64_t index = 0; index < count; ++index) columns += fmt::format(",{}_{}", name, index);
  return columns;
}

/// The classes that most of a sample's pixels or tokens get, each with its share of them.
std::vector<LikelyClass> commonest(const ClassLayout& layout, std::span<const float> output, int64_t count) {
  std::map<int64_t, double> counts;
  for (int64_t position = 0; position < layout.positions; ++position)
    ++counts[ClassScores(layout, output, position).predicted()];
  std::vector<LikelyClass> shares;
  shares.reserve(counts.size());
  for (const auto& [label, times] : counts)
    shares.push_back({label, times / static_cast<double>(layout.positions)});
  std::ranges::stable_sort(shares, std::greater(), &LikelyClass::probability);
  shares.resize(std::min(count, std::ssize(shares)));
  return shares;
}

}  // namespace

PredictionText::PredictionText(const Data& data, const std::optional<ClassLayout>& layout, int64_t top)
    : data_(data), layout_(layout), top_(top) {
  constexpr size_t widest = 40;
  name_width_ = data.test_names.empty() ? std::to_string(data.test->size() - 1).size() : 0;
  for (const std::string& name : data.test_names)
    name_width_ = std::max(name_width_, std::min(name.size(), widest));
}

std::string PredictionText::header(const Prediction& first) const {
  const int64_t width = std::ssize(first.output);
  if (!layout_)
    return numbered_columns("target", std::ssize(first.target)) + numbered_columns("predicted", width);
  const bool by_position = layout_->positions > 1;
  std::string columns = fmt::format("{}{},predicted{}", by_position ? ",position" : "",
                                    first.labels.empty() ? "" : ",label", by_position ? ",probability" : "");
  for (int64_t rank = 1; rank <= top_; ++rank) columns += fmt::format(",top_{0},probability_{0}", rank);
  if (by_position) return columns;
  if (layout_->binary) {
    const std::string second = class_name(data_.encoding.classes, 1);
    if (layout_->binary == BinaryOutput::logit) columns += "," + csv_cell("logit_" + second);
    return columns + "," + csv_cell("probability_of_" + second);
  }
  for (int64_t label = 0; label < width; ++label)
    columns += "," + csv_cell("logit_" + class_name(data_.encoding.classes, label));
  return columns;
}

std::string PredictionText::class_cells(const Prediction& prediction, const ClassLayout& layout,
                                        int64_t position) const {
  const auto named = [&](int64_t label) { return "," + csv_cell(class_name(data_.encoding.classes, label)); };
  const ClassScores scores(layout, prediction.output, position);
  const bool by_position = layout.positions > 1;
  std::string cells = by_position ? fmt::format(",{}", position) : "";
  if (!prediction.labels.empty()) {
    const int64_t label = prediction.labels[position];
    cells += label == data_.format.ignored_label ? "," : named(label);
  }
  cells += named(scores.predicted());
  if (by_position || top_ > 0) {
    const std::vector<LikelyClass> likely = scores.top(std::max<int64_t>(top_, 1));
    if (by_position) cells += fmt::format(",{:.7g}", likely[0].probability);
    for (const LikelyClass& each : std::span(likely).first(top_))
      cells += fmt::format("{},{:.7g}", named(each.label), each.probability);
  }
  if (by_position) return cells;
  cells += fmt::format(",{}", fmt::join(prediction.output, ","));
  if (layout.binary == BinaryOutput::logit) cells += fmt::format(",{:.7g}", scores.probability(1));
  return cells;
}

std::string PredictionText::number_cells(const Prediction& prediction) const {
  const Scaling scaling = target_scaling(data_.encoding);
  std::string cells;
  for (const std::span<const float> values : {prediction.target, prediction.output}) {
    for (const float value : values) cells += fmt::format(",{:.7g}", scaling.undo(value));
  }
  return cells;
}

std::string PredictionText::csv_rows(const Prediction& prediction) const {
  std::string rows = prediction.sample == 0 ? fmt::format("sample{}\n", header(prediction)) : "";
  const std::string name = csv_cell(name_or_number(data_.test_names, prediction.sample));
  if (!layout_) return rows + name + number_cells(prediction) + '\n';
  for (int64_t position = 0; position < layout_->positions; ++position)
    rows += name + class_cells(prediction, *layout_, position) + '\n';
  return rows;
}

std::string PredictionText::line(const Prediction& prediction) const {
  const ClassLayout& layout = layout_.value();
  const bool by_position = layout.positions > 1;
  std::string text =
      by_position && prediction.sample == 0
          ? fmt::format("the commonest classes among each sample's {} positions:\n", layout.positions)
          : "";
  text += fmt::format("{:<{}}", printable(name_or_number(data_.test_names, prediction.sample)), name_width_);
  const std::vector<std::string>& names = data_.encoding.classes;
  for (const auto& [label, probability] : by_position ? commonest(layout, prediction.output, top_)
                                                      : ClassScores(layout, prediction.output, 0).top(top_)) {
    const std::string name = printable(class_name(names, label));
    text += fmt::format("  {:5.1f}% {}{}", 100 * probability, name == std::to_string(label) ? "class " : "",
                        name);
  }
  return text + '\n';
}

bool holds_predictions(const std::filesystem::path& file) {
  std::array<char, 32> start{};
  std::ifstream(file).read(start.data(), start.size());
  const std::string_view text(start.data(), start.size());
  return std::ranges::any_of(
      std::array{"sample,label,predicted,", "sample,target,predicted", "sample,target_0,", "sample,predicted",
                 "sample,position,", Confusion::corner},
      [&](const char* columns) { return text.starts_with(columns); });
}

}  // namespace plumb::cli
