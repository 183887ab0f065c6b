#pragma once

#include "options.h"

namespace plumb::race {

/// An addition of arrays too large for the caches, on all of a device's threads.
class MemorySweep {
 public:
  explicit MemorySweep(Device& device);

  const Launch& launch() const { return launch_; }
  double bytes() const { return 3.0 * static_cast<double>(launch_.node.outputs[0].bytes()); }
  void evict_caches() const;

 private:
  Device& device_;
  std::vector<std::shared_ptr<void>> arrays_;
  Launch launch_;
  Device::Replay replay_;
};

/// Returns once every other thread of this process is asleep, so that none that spins for one library's next
/// task takes a core from another library. Throws Error if they never rest.
void wait_for_idle_threads();

// One repetition. Both give the seconds of one run.

/// Runs the launch again and again, for at least `least_seconds`.
double time_warm(Device& device, const Launch& launch, double least_seconds);
/// Runs it once, with empty caches and sleeping threads.
double time_cold(Device& device, const Launch& launch, const MemorySweep& sweep);

}  // namespace plumb::race
