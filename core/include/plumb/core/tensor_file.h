#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "plumb/core/tensor.h"

// Safetensors files. Values are in PyTorch's order in a file, whatever their order in memory.

namespace plumb {

using TensorMap = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

struct TensorFile {
  TensorMap tensors{};
  Metadata metadata{};
};

/// F16 and BF16 are widened to float32. Throws InputError, naming the file and before allocating any tensor,
/// for a file that is damaged or whose `plumb_format_version` is newer than this build's.
TensorFile read_tensor_file(const std::filesystem::path& path);
/// The metadata alone, after the same checks of the header. It reads no tensor.
Metadata read_tensor_file_metadata(const std::filesystem::path& path);

/// Adds `format: pt` and `plumb_format_version` to the metadata. The same contents give the same bytes. The
/// write is atomic: see write_file().
void write_tensor_file(const std::filesystem::path& path, const TensorFile& file);

}  // namespace plumb
