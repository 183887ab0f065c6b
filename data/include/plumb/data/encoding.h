#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plumb/core/tensor_file.h"
#include "plumb/data/vocabulary.h"

namespace plumb {

/// What was learnt from the training part. It is saved with the weights, and applied to new files.
struct Encoding {
  /// By label. Empty if the files give only numbers.
  std::vector<std::string> classes{};
  /// For texts only.
  std::optional<Vocabulary> vocabulary{};

  Metadata to_metadata() const;
  /// Ignores other keys. Throws InputError for a value that is damaged.
  static Encoding from_metadata(const Metadata& metadata);
};

}  // namespace plumb
