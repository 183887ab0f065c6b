#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "parts.h"

namespace plumb {

struct NumberArray {
  Shape shape{};
  /// Row-major. Every other type of number is converted to one of these.
  std::variant<std::vector<uint8_t>, std::vector<int64_t>, std::vector<float>> values{};
};

/// The array whose axis i is axis `axes[i]` of this one.
NumberArray transposed(const NumberArray& array, const std::vector<int>& axes);

// These throw InputError, with the cause alone, before allocating more than the bytes or `memory` can hold.
NumberArray parse_npy(std::string_view bytes, int64_t memory);
/// By name, a function that gives each member's .npy file. They refer to `bytes`.
std::map<std::string, std::function<std::string()>> parse_npz(std::string_view bytes, int64_t memory);

/// An array that has been found, and not yet read.
struct ArraySource {
  /// For messages: its file, and its name there.
  std::string place{};
  std::function<NumberArray()> read{};
};

struct PartSources {
  std::optional<ArraySource> input{}, target{}, lengths{};
  /// By their place in SampleFormat::other_inputs.
  std::array<std::optional<ArraySource>, SampleFormat::max_inputs> others{};
};

/// Sorts the arrays of a file or a folder by their names. Those that name no part are the training part.
Parts<PartSources> find_arrays(const std::filesystem::path& path, const DataOptions& options,
                               std::vector<std::string>& notices);

}  // namespace plumb
