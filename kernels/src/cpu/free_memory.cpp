#include "cpu/free_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <sys/resource.h>

#include "cpu/control_groups.h"

namespace plumb::cpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t kibibyte = 1024;

/// The number after `label` on the first line that starts with it. Nothing for a word such as "max".
std::optional<size_t> number_in(const fs::path& file, std::string_view label = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    size_t number = 0;
    if (line.starts_with(label) && std::istringstream(line.substr(label.size())) >> number) return number;
  }
  return std::nullopt;
}

}  // namespace

size_t free_memory(const fs::path& root) {
  size_t least = std::numeric_limits<size_t>::max();
  const auto cap = [&](std::optional<size_t> limit, size_t used) {
    if (limit) least = std::min(least, *limit - std::min(*limit, used));
  };
  if (const auto available = number_in(root / "proc/meminfo", "MemAvailable:")) least = *available * kibibyte;
  for (const fs::path& group : control_groups("memory", root)) {
    // Shared memory and files in a tmpfs are counted among the cached files, but cannot be dropped.
    const auto used = [&](std::string_view label) {
      return number_in(group / "memory.stat", label).value_or(0);
    };
    cap(number_in(group / "memory.max"), used("anon ") + used("shmem "));
    cap(number_in(group / "memory.limit_in_bytes"), used("total_rss ") + used("total_shmem "));
  }
  if (rlimit space{}; getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
    cap(space.rlim_cur, number_in(root / "proc/self/status", "VmSize:").value_or(0) * kibibyte);
  return least;
}

}  // namespace plumb::cpu
