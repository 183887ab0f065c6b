#pragma once

#include <cstdint>
#include <functional>

#include "plumb/core/clock.h"
#include "plumb/core/device.h"

namespace plumb {

/// Seconds since some fixed moment.
using Clock = std::function<double()>;

/// The seconds that `device` needs for `steps` calls of `enqueue_step`. It waits before starting and before
/// stopping the clock, so earlier work is not counted and queued work is.
double time_window(Device& device, const std::function<void()>& enqueue_step, int64_t steps,
                   const Clock& clock = steady_seconds);

struct TimingOptions {
  /// Roughly how long to measure for, after the warm-up. Slow steps take longer: there are at least five
  /// windows.
  double seconds = 2;
  Clock clock = steady_seconds;
  /// The steps that loss scaling has skipped so far. Their time counts, but they do not.
  std::function<int64_t()> skipped_steps = [] { return 0; };
};

/// Seconds a step: the median, fastest and slowest of the windows.
struct StepTime {
  double median = 0, low = 0, high = 0;
  int64_t windows = 0;
  int64_t steps_per_window = 0;
  /// In the windows.
  int64_t skipped_steps = 0;
};

/// Warms up, then times windows of many steps, so that costs which come only now and then count too.
StepTime time_steps(Device& device, const std::function<void()>& enqueue_step,
                    const TimingOptions& options = {});

}  // namespace plumb
