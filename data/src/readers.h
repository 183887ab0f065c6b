#pragma once

#include <filesystem>
#include <fmt/core.h>

#include "plumb/data/dataset.h"

// For each format: whether a path holds any part of such a set, and its reader, which wants all of it.

namespace plumb {

bool holds_idx(const std::filesystem::path& folder);
Data load_idx(const std::filesystem::path& folder, const DataOptions& options);

/// Also true of the Python versions, which load_cifar() refuses by name.
bool holds_cifar(const std::filesystem::path& folder);
Data load_cifar(const std::filesystem::path& folder, const DataOptions& options);

bool is_array_file(const std::filesystem::path& file);
/// Whether it has files such as x_train.npy or test.npz.
bool holds_arrays(const std::filesystem::path& folder, const DataOptions& options);
Data load_arrays(const std::filesystem::path& path, const DataOptions& options);

bool is_image_file(const std::filesystem::path& file);
/// A folder of images for each class. With `options.test_only`, also a folder of images, or just one.
Data load_images(const std::filesystem::path& path, const DataOptions& options);

template <class... Args>
[[noreturn]] void reject(const std::filesystem::path& path, fmt::format_string<Args...> cause,
                         Args&&... args) {
  throw InputError(path.string() + ": " + fmt::format(cause, std::forward<Args>(args)...));
}

/// Puts `path` before the message of any InputError of `work`.
template <class Work>
auto naming(const std::filesystem::path& path, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    reject(path, "{}", error.what());
  }
}

}  // namespace plumb
