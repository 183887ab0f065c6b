#include "eval/class_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace plumb::cli {

std::optional<ClassLayout> ClassLayout::of(const Workload& workload) {
  const Summary summary = summarize(workload);
  const SampleFormat& format = summary.format;
  const Shape& output = summary.output;
  if (!workload.graph) return format.classes > 0 ? std::optional(ClassLayout{format.classes}) : std::nullopt;
  if (workload.graph->binary_output)
    return ClassLayout{.classes = 2, .binary = workload.graph->binary_output};
  if (const std::optional<int> axis = workload.graph->class_axis) {
    const int64_t classes = output[*axis - 1];
    return ClassLayout{classes, output.count() / classes, *axis == 1};
  }
  const bool has_tokens = format.vocabulary > 0 && (format.classes > 0 || !format.has_target);
  if (has_tokens && output.rank() == 2 && output[1] == format.vocabulary)
    return ClassLayout{.classes = output[1], .positions = output[0], .matches_target = false};
  return std::nullopt;
}

ClassScores::ClassScores(const ClassLayout& layout, std::span<const float> output, int64_t position)
    : first_(&output[layout.classes_first ? position : position * layout.classes]),
      classes_(layout.classes),
      stride_(layout.classes_first ? layout.positions : 1),
      binary_(layout.binary) {}

double ClassScores::operator[](int64_t label) const {
  if (!binary_) return first_[label * stride_];
  const double output = *first_;
  if (binary_ == BinaryOutput::logit) return label == 1 ? output : 0;
  return std::log(label == 1 ? output : 1 - output);
}

double ClassScores::probability(int64_t label) const {
  const std::vector<LikelyClass> all = top(classes_);
  return std::ranges::find(all, label, &LikelyClass::label)->probability;
}

bool ClassScores::ranks_above(int64_t one, int64_t other) const {
  const double a = (*this)[one], b = (*this)[other];
  // Sorting needs a place for NaN.
  if (std::isnan(a) != std::isnan(b)) return std::isnan(b);
  return a > b || (!(a < b) && one < other);
}

int64_t ClassScores::predicted() const {
  int64_t best = 0;
  for (int64_t label = 1; label < classes_; ++label) best = (*this)[label] > (*this)[best] ? label : best;
  return best;
}

int64_t ClassScores::rank_of(int64_t label) const {
  // An imported model's loss may take labels that have no score.
  if (label < 0 || label >= classes_) return classes_;
  int64_t above = 0;
  for (int64_t other = 0; other < classes_; ++other) above += ranks_above(other, label) ? 1 : 0;
  return above;
}

std::vector<LikelyClass> ClassScores::top(int64_t count) const {
  std::vector<int64_t> labels(classes_);
  std::iota(labels.begin(), labels.end(), 0);
  std::ranges::partial_sort(labels, labels.begin() + count,
                            [&](int64_t one, int64_t other) { return ranks_above(one, other); });
  const double most = (*this)[labels[0]];
  double total = 0;
  for (int64_t label = 0; label < classes_; ++label) total += std::exp((*this)[label] - most);
  std::vector<LikelyClass> likely;
  for (const int64_t label : std::span(labels).first(count))
    likely.push_back({label, std::exp((*this)[label] - most) / total});
  return likely;
}

}  // namespace plumb::cli
