#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plumb/core/tensor_file.h"
#include "plumb/data/image_options.h"
#include "plumb/data/vocabulary.h"

namespace plumb {

/// A model sees a column's values as (value - mean) / deviation.
struct Scaling {
  double mean = 0;
  double deviation = 1;

  double apply(double value) const { return (value - mean) / deviation; }
  /// Gives a prediction in the column's own units. For an error, multiply by `deviation` instead.
  double undo(double scaled) const { return scaled * deviation + mean; }
};

/// How a column of a CSV file becomes a model's features, or its target.
struct ColumnEncoding {
  std::string name{};
  Scaling scaling{};
  /// Empty for numbers. Otherwise the column gives a feature for each, of which at most one is 1.
  std::vector<std::string> categories{};
};

/// The time axis of a series.
struct SeriesEncoding {
  /// The column of times. Empty if the rows had none.
  std::string time{};
  /// The time between rows, such as "30 min". Empty if the rows were taken as they came.
  std::string step{};
  /// The cycles whose sine and cosine follow the columns' features: any of "day", "week" and "year".
  std::vector<std::string> cycles{};
};

/// A column of a CSV file that the model does not see.
struct UnusedColumn {
  std::string name{};
  std::string reason{};
};

/// How the values of images or arrays become a model's inputs.
struct PixelEncoding {
  /// Whether they were stored as uint8.
  bool bytes = true;
  double divisor = 255;
  /// The range of the inputs, once divided.
  double least = 0, most = 1;

  /// Whether inputs of that range could be on the same scale, and not 255 times as large or as small.
  bool is_like(double low, double high) const {
    return least >= 0 && low >= 0 && high <= 4 * most && most <= 4 * high;
  }
};

/// How a data set is read, with what was learnt from its training part. It is saved with the weights, and
/// applied to new files.
struct Encoding {
  /// By label. Empty if the files give only numbers.
  std::vector<std::string> classes{};
  /// For texts before an embedding.
  std::optional<Vocabulary> vocabulary{};
  /// For texts as fixed word vectors: the name and fingerprint of their file.
  std::string word_vectors{};
  /// For a CSV file of texts: the name of their column.
  std::string text_column{};
  /// For any CSV file: the column that is predicted. Its scaling is for targets that are numbers.
  std::optional<ColumnEncoding> target{};
  /// For a table or a series, in the order of the features.
  std::vector<ColumnEncoding> columns{};
  std::optional<SeriesEncoding> series{};
  /// For images. Weights that name their classes and lack this were trained before it was saved.
  std::optional<ImageOptions> images{};
  std::vector<UnusedColumn> left_out{};
  std::optional<PixelEncoding> pixels{};
  /// For arrays: whether they came normalised, so that the workload's normalisation is not applied.
  bool came_normalized = false;
  /// For arrays: what targets that are numbers are divided by.
  std::optional<double> target_divisor{};
  /// For a language model: that its ids are the bytes of UTF-8, or else any characters that they stand for,
  /// in order.
  bool reads_bytes = false;
  std::string alphabet{};
  /// Of the rules of reading. Version 1 cut words at their marks, and divided some uint8 targets by 255.
  int version = newest_version;
  static constexpr int newest_version = 2;

  Metadata to_metadata() const;
  /// Ignores other keys, and gives version 1 if none is named. Throws InputError for a value that is damaged.
  static Encoding from_metadata(const Metadata& metadata);
};

}  // namespace plumb
