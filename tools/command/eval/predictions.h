#pragma once

#include <filesystem>

#include "eval/class_scores.h"
#include "plumb/data/dataset.h"

namespace plumb::cli {

/// What a model made of one test sample.
struct Prediction {
  int64_t sample;
  std::span<const float> output;
  /// The first for a model of classes, and the second for any other. Both are empty if it is not known.
  std::span<const int64_t> labels;
  std::span<const float> target;
};

/// Predictions as text, one sample at a time. docs/command.md has the columns.
class PredictionText {
 public:
  /// `top` is how many of the likeliest classes to give. `data` must outlive this.
  PredictionText(const Data& data, const std::optional<ClassLayout>& layout, int64_t top);

  /// For a CSV file. The header comes before the rows of sample 0.
  std::string csv_rows(const Prediction& prediction) const;
  /// For a terminal, and only for classes.
  std::string line(const Prediction& prediction) const;

 private:
  std::string header(const Prediction& first) const;
  std::string class_cells(const Prediction& prediction, const ClassLayout& layout, int64_t position) const;
  std::string number_cells(const Prediction& prediction) const;

  const Data& data_;
  std::optional<ClassLayout> layout_;
  int64_t top_;
  size_t name_width_ = 0;
};

/// Whether the file starts as one that `plumb eval` writes.
bool holds_predictions(const std::filesystem::path& file);

}  // namespace plumb::cli
