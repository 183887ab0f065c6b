#include "plumb/optim/fit.h"

#include <algorithm>
#include <fmt/format.h>
#include <limits>

#include "divergence.h"
#include "plumb/core/clock.h"

namespace plumb {
namespace {

/// Brings the figures of a Progress up to date with the device's, and checks them.
class Tally {
 public:
  Tally(TrainingStep& step, const Progress& start)
      : step_(step),
        earlier_skips_(step.optimizer().loss_scale().skipped_steps - start.skipped_steps),
        earlier_samples_(start.samples - start.epoch_samples),
        rows_(start.epoch_samples + step.skipped_samples()),
        checked_steps_(start.step) {}

  /// The sum is reset by epoch, not by report, so that the clock has no effect on the bits of the mean.
  void begin_epoch(const Progress& progress) {
    step_.reset_loss_sum();
    earlier_samples_ = progress.samples;
    rows_ = 0;
  }

  void add(int64_t rows) { rows_ += rows; }

  void read_into(Progress& progress) {
    const LossScale scaling = step_.optimizer().loss_scale();
    progress.skipped_steps = scaling.skipped_steps - earlier_skips_;
    require_useful_steps(scaling, progress);
    progress.epoch_samples = rows_ - step_.skipped_samples();
    progress.samples = earlier_samples_ + progress.epoch_samples;
    progress.loss = step_.loss_sum() / static_cast<double>(progress.epoch_samples);
    if (progress.epoch_samples > 0 && step_.has_loss())
      require_finite(progress.loss, checked_steps_ + 1, progress.step);
    checked_steps_ = progress.step;
  }

 private:
  TrainingStep& step_;
  int64_t earlier_skips_;
  int64_t earlier_samples_;
  /// Of this epoch, those of skipped steps included.
  int64_t rows_;
  int64_t checked_steps_;
};

}  // namespace

int64_t FitOptions::total_steps(const Batches& batches) const {
  if (batches.count() < 1) throw InputError("there are no batches to train on");
  const int64_t asked = steps.value_or(epochs);
  const int64_t steps_each = steps ? 1 : batches.count();
  const int64_t most = std::numeric_limits<int64_t>::max() / steps_each;
  if (asked < 1 || asked > most) {
    throw InputError(fmt::format("{} must be from 1 to {}, not {}", steps ? "steps" : "epochs", most, asked));
  }
  return asked * steps_each;
}

int64_t LocalStepper::take(Batches& batches, int64_t epoch, int64_t index) {
  const Batch& batch = batches.get(epoch, index);
  results_ = &step_(batch);
  return batch.rows();
}

Progress fit(TrainingStep& step, Batches& batches, const FitOptions& options) {
  LocalStepper stepper(step);
  return fit(stepper, batches, options);
}

Progress fit(Stepper& stepper, Batches& batches, const FitOptions& options) {
  TrainingStep& step = stepper.step();
  Progress progress = options.start;
  progress.total_steps = options.total_steps(batches);
  if (progress.step < 0 || progress.step > progress.total_steps) {
    throw InputError(
        fmt::format("a run of {} steps cannot start at step {}", progress.total_steps, progress.step));
  }
  double reported_at = steady_seconds();
  Tally tally(step, progress);

  while (progress.step < progress.total_steps) {
    const int64_t epoch = progress.step / batches.count();
    const int64_t index = progress.step % batches.count();
    if (index == 0) tally.begin_epoch(progress);
    tally.add(stepper.take(batches, epoch, index));
    ++progress.step;
    progress.epoch = epoch + 1;
    progress.epoch_ended = index + 1 == batches.count() || progress.step == progress.total_steps;
    if (!progress.epoch_ended && !stepper.is_told_to_stop() &&
        steady_seconds() - reported_at < options.report_seconds)
      continue;

    tally.read_into(progress);
    if (options.on_progress) options.on_progress(progress);
    if (stepper.stops(options.should_stop && options.should_stop(), progress.epoch_ended)) break;
    reported_at = steady_seconds();
  }
  // The last update comes after the last loss, so no loss has vouched for it.
  require_finite(step.model().state_dict(), progress.step);
  return progress;
}

}  // namespace plumb
