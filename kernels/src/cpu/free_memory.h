#pragma once

#include <cstddef>
#include <filesystem>

namespace plumb::cpu {

/// What this process can still take without swapping, by the /proc and /sys under `root`: the least that the
/// machine, its control groups and its limit on address space leave. Cached files count as free,
/// and shared memory does not.
size_t free_memory(const std::filesystem::path& root);

}  // namespace plumb::cpu
