#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

// The jobs of plumb-transfer. They throw InputError for a fault of the input, and Error for any other.

namespace plumb::transfer {

/// Told now and then how many bytes of the source have been read.
using OnProgress = std::function<void(int64_t)>;

struct Download {
  std::string url;
  std::filesystem::path file;
  int64_t bytes;
  /// In lower-case hexadecimal.
  std::string sha256;
};

/// The file appears only once it is whole and checked. One that is already there is checked, and never
/// replaced.
void download(const Download& wanted, const OnProgress& on_progress);

/// Makes `folder`, which must not exist, and writes only plain files and folders inside it.
void unpack(const std::filesystem::path& archive, const std::filesystem::path& folder,
            const OnProgress& on_progress);

}  // namespace plumb::transfer
