#pragma once

#include <algorithm>

#include "readers.h"

// Feeding an imported model whose loss is binary cross-entropy.

namespace plumb {

/// Throws InputError, naming `place` and ending with `advice`, for a value outside 0 to 1. NaN passes.
template <class Values>
void require_probabilities(const std::filesystem::path& place, std::string_view what, const Values& values,
                           std::string_view advice) {
  const auto wrong = std::ranges::find_if(values, [](double value) { return value < 0 || value > 1; });
  if (wrong == values.end()) return;
  reject(place, "{} holds {}, but the model's binary cross-entropy needs values from 0 to 1; {}", what,
         *wrong, advice);
}

/// Throws InputError if there are more than two.
void require_two_classes(const std::filesystem::path& path, const std::vector<std::string>& classes);

/// For a format that is_binary(): the options with which readers give it a class for each sample.
DataOptions as_two_classes(DataOptions options);
/// Gives what was read that way the target of the binary `format`: 0 for the first class, and 1 for the
/// other.
void feed_two_classes(const std::filesystem::path& path, const SampleFormat& format, Data& data);

}  // namespace plumb
