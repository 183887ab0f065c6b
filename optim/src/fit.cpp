#include "plumb/optim/fit.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fmt/format.h>
#include <limits>

namespace plumb {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view advice = "try a lower learning rate or gradient clipping, and check the data";

void check_loss(double loss, int64_t first_step, int64_t last_step) {
  if (std::isfinite(loss)) return;
  const std::string when = first_step == last_step ? fmt::format("at step {}", last_step)
                                                   : fmt::format("in steps {} to {}", first_step, last_step);
  throw Error(fmt::format("the loss became non-finite ({}) {}; {}", std::isnan(loss) ? "NaN" : "infinite",
                          when, advice));
}

/// Adds what loss scaling has skipped to the progress.
void count_skips(const LossScale& scaling, int64_t earlier_skips, Progress& progress) {
  progress.skipped_steps = scaling.skipped_steps - earlier_skips;
  if (!scaling.exhausted && progress.skipped_steps < progress.total_steps) return;
  throw Error(fmt::format(
      "{} of {} steps were skipped for non-finite gradients, and the loss scale has fallen to {}; {}",
      progress.skipped_steps, progress.step, scaling.scale,
      scaling.exhausted ? "check the data, or try a lower learning rate or mixed-bf16"
                        : "nothing was trained, so take more steps"));
}

/// The last update comes after the last loss, so no loss has vouched for it.
void check_weights(const Module& model, int64_t steps) {
  for (const auto& [name, tensor] : model.state_dict()) {
    if (widened(tensor.type()).dtype != DType::float32) continue;
    const Tensor on_host = tensor.to(DType::float32);
    if (!std::ranges::all_of(on_host.data(), [](float value) { return std::isfinite(value); })) {
      throw Error(fmt::format("\"{}\" is non-finite after step {}; {}", name, steps, advice));
    }
  }
}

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

Progress fit(TrainingStep& step, Batches& batches, const FitOptions& options) {
  Progress progress{.total_steps = options.total_steps(batches)};
  const std::chrono::duration<double> interval(options.report_seconds);
  Clock::time_point reported_at = Clock::now();
  int64_t checked_steps = 0;
  const int64_t earlier_skips = step.optimizer().loss_scale().skipped_steps;

  while (progress.step < progress.total_steps) {
    const int64_t epoch = progress.epoch++;
    const int64_t count = std::min(batches.count(), progress.total_steps - progress.step);
    const int64_t earlier_samples = progress.samples;
    int64_t rows = 0;
    // Reset by epoch, not by report, so that the clock has no effect on the bits of the mean.
    step.reset_loss_sum();
    for (int64_t index = 0; index < count; ++index) {
      const Batch& batch = batches.get(epoch, index);
      step(batch);
      ++progress.step;
      rows += batch.rows();
      progress.epoch_ended = index + 1 == count;
      if (!progress.epoch_ended && Clock::now() - reported_at < interval) continue;

      count_skips(step.optimizer().loss_scale(), earlier_skips, progress);
      const int64_t samples = rows - step.skipped_samples();
      progress.samples = earlier_samples + samples;
      progress.loss = step.loss_sum() / static_cast<double>(samples);
      if (samples > 0) check_loss(progress.loss, checked_steps + 1, progress.step);
      checked_steps = progress.step;
      if (options.on_progress) options.on_progress(progress);
      reported_at = Clock::now();
    }
  }
  check_weights(step.model(), progress.step);
  return progress;
}

}  // namespace plumb
