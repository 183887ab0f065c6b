// Preloaded into a rank, to make it seem as slow as a test wants, whatever else the machine is doing.

#include <chrono>
#include <cstdlib>
#include <ctime>

/// The process's processor time, which leaves out the scheduler's delays, times SLOWNESS.
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  static const char* const slowness = std::getenv("SLOWNESS");
  if (slowness == nullptr) std::abort();
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return time_point((seconds(used.tv_sec) + nanoseconds(used.tv_nsec)) * std::strtol(slowness, nullptr, 10));
}
