#pragma once

#include <optional>

#include "plumb/models/workload.h"

namespace plumb {

/// The sizes of a workload that follow its data. Those that are empty stay as they are written.
///
///     const Data data = load_data(path, data_options(written));
///     const Workload workload = Adaptation::between(written, data).apply_to(written);
struct Adaptation {
  /// Of one sample.
  std::optional<Shape> input{};
  /// Of the layer that head_name() names.
  std::optional<int64_t> outputs{};
  /// [vocabulary, features] of the layer that embedding_name() names.
  std::optional<Shape> embedding{};

  /// What must change for the workload to take `data`. The embedding changes only for word vectors. Throws
  /// what summarize() throws. An imported model never changes, so it throws InputError if that would have to.
  static Adaptation between(const Workload& workload, const Data& data);
  /// Throws InputError if the workload has no such layer, or its shapes then do not fit.
  Workload apply_to(Workload workload) const;
  /// Such as "an input of [144, 5], 3 outputs". Empty if nothing changes.
  std::string text() const;

  /// To be saved with the weights. Empty if nothing changes.
  Metadata to_metadata() const;
  /// Ignores other keys. Throws InputError for a value that is damaged.
  static Adaptation from_metadata(const Metadata& metadata);
};

/// The name of the last layer but for activations and dropout, if it is a linear one.
std::optional<std::string> head_name(const Workload& workload);
/// The name of the first layer, if it is an embedding.
std::optional<std::string> embedding_name(const Workload& workload);

}  // namespace plumb
