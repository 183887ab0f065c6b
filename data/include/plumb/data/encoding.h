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

/// What was learnt from the training part. It is saved with the weights, and applied to new files.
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

  Metadata to_metadata() const;
  /// Ignores other keys. Throws InputError for a value that is damaged.
  static Encoding from_metadata(const Metadata& metadata);
};

}  // namespace plumb
