#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "plumb/data/dataset.h"

namespace plumb {

/// Of a set that has no test part of its own.
constexpr double test_share = 0.2;

/// The numbers of samples, ascending.
struct Split {
  std::vector<int64_t> train{}, validation{}, test{};
};

/// In the same way on every run.
void shuffle_fixed(std::span<int64_t> numbers);

/// The parts that a set has beside the samples to be divided.
struct OwnParts {
  bool validation = false;
  bool test = false;
};

/// Divides samples in one fixed way, each class in proportion, and adds a notice of what it held out. Give
/// samples without classes one label. With `options.test_only` and no test part, all are the test part.
/// Throws InputError, naming `path`, if a part would be empty.
Split split_samples(const std::filesystem::path& path, std::span<const int64_t> labels, OwnParts own,
                    const DataOptions& options, std::vector<std::string>& notices);

}  // namespace plumb
