#pragma once

#include <optional>

#include "plumb/models/workload.h"

namespace plumb::cli {

/// The sizes of a workload that follow the data. Those that are empty stay as they are written.
struct Adaptation {
  std::optional<Shape> input{};
  /// Of the last layer.
  std::optional<int64_t> outputs{};
  /// [vocabulary, features]
  std::optional<Shape> embedding{};

  /// What must change for the workload to take `data`.
  static Adaptation between(const Workload& workload, const Data& data);
  /// Throws InputError if the workload has no such layer, or its shapes then do not fit.
  Workload apply_to(Workload workload) const;
  /// Such as "3 outputs, an input of [144, 5]". Empty if nothing changes.
  std::string text() const;

  /// To be saved with the weights.
  Metadata to_metadata() const;
  /// Ignores other keys. Throws InputError for a value that is damaged.
  static Adaptation from_metadata(const Metadata& metadata);
};

/// The names of the linear layer that gives the outputs, and of the embedding that takes the input, if any.
std::optional<std::string> head_name(const Workload& workload);
std::optional<std::string> embedding_name(const Workload& workload);

}  // namespace plumb::cli
