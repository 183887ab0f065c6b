#pragma once

#include <filesystem>
#include <fmt/core.h>

#include "plumb/data/dataset.h"

// For each format: whether a folder holds any part of such a set, and its reader, which wants all of it.

namespace plumb {

bool holds_idx(const std::filesystem::path& folder);
Data load_idx(const std::filesystem::path& folder, const DataOptions& options);

/// Also true of CIFAR-100 and of the Python versions, which load_cifar() refuses by name.
bool holds_cifar(const std::filesystem::path& folder);
Data load_cifar(const std::filesystem::path& folder, const DataOptions& options);

template <class... Args>
[[noreturn]] void reject(const std::filesystem::path& path, fmt::format_string<Args...> cause,
                         Args&&... args) {
  throw InputError(path.string() + ": " + fmt::format(cause, std::forward<Args>(args)...));
}

}  // namespace plumb
