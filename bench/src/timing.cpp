#include "plumb/bench/timing.h"

#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "median.h"

namespace plumb {
namespace {

constexpr int64_t fewest_windows = 5;
constexpr int64_t usual_windows = 10;
/// Far more than it takes the loss scale to fall to its floor.
constexpr int64_t most_skips_in_a_row = 200;

/// Takes steps for about a window's time, and returns how many fill one.
int64_t warm_up(Device& device, const std::function<void()>& enqueue_step, double window_seconds,
                const Clock& clock) {
  // The first step plans and touches its memory, so it says nothing about the others.
  enqueue_step();
  for (int64_t steps = 1;; steps *= 2) {
    const double seconds = time_window(device, enqueue_step, steps, clock);
    if (seconds >= window_seconds / 2) {
      return std::max<int64_t>(1, std::llround(static_cast<double>(steps) * window_seconds / seconds));
    }
  }
}

struct Window {
  double seconds = 0;
  int64_t updates = 0;
};

/// Goes on for longer if all its steps are skipped.
Window time_updates(Device& device, const std::function<void()>& enqueue_step, int64_t steps,
                    const TimingOptions& options) {
  const int64_t earlier_skips = options.skipped_steps();
  Window window;
  for (int64_t taken = 0; window.updates == 0;) {
    if (taken > most_skips_in_a_row)
      throw Error(
          fmt::format("loss scaling skipped {} steps in a row, so there is no training to time", taken));
    window.seconds += time_window(device, enqueue_step, steps, options.clock);
    taken += steps;
    window.updates = taken - (options.skipped_steps() - earlier_skips);
  }
  return window;
}

}  // namespace

double time_window(Device& device, const std::function<void()>& enqueue_step, int64_t steps,
                   const Clock& clock) {
  device.synchronize();
  const double start = clock();
  for (int64_t step = 0; step < steps; ++step) enqueue_step();
  device.synchronize();
  return clock() - start;
}

StepTime time_steps(Device& device, const std::function<void()>& enqueue_step, const TimingOptions& options) {
  if (!std::isfinite(options.seconds) || options.seconds <= 0) {
    throw InputError(fmt::format("cannot measure for {} seconds; give a positive time", options.seconds));
  }
  const int64_t steps = warm_up(device, enqueue_step, options.seconds / usual_windows, options.clock);
  const int64_t earlier_skips = options.skipped_steps();
  std::vector<double> step_seconds;
  for (double measured = 0; measured < options.seconds || std::ssize(step_seconds) < fewest_windows;) {
    const auto [seconds, updates] = time_updates(device, enqueue_step, steps, options);
    step_seconds.push_back(seconds / static_cast<double>(updates));
    measured += seconds;
  }
  return {.median = median_of(step_seconds),
          .low = std::ranges::min(step_seconds),
          .high = std::ranges::max(step_seconds),
          .windows = std::ssize(step_seconds),
          .steps_per_window = steps,
          .skipped_steps = options.skipped_steps() - earlier_skips};
}

}  // namespace plumb
