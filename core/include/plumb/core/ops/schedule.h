#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

// How the learning rate and the loss scale move from step to step. CUDA kernels include this too.

namespace plumb {

/// How the learning rate moves. After `warmup_steps`, over which it rises as (step + 1) / warmup_steps, the
/// chosen curve starts from its own step 0. The curves are PyTorch's StepLR, CosineAnnealingLR and OneCycleLR
/// (without cycling the momentum), and the last two hold their final value.
struct Schedule {
  enum Kind : uint8_t { constant, step, cosine, one_cycle };
  Kind kind = constant;
  int64_t warmup_steps = 0;
  /// cosine and one_cycle: the length of the run, warm-up included.
  int64_t total_steps = 0;
  /// step: every `step_size` steps the rate is multiplied by `gamma`.
  int64_t step_size = 0;
  double gamma = 0.1;
  /// cosine: the last rate, as a share of the first.
  double final_factor = 0;
  /// one_cycle, whose peak is the optimiser's rate.
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;

  /// Throws InputError for a field out of range.
  void validate() const;
  /// What the rate is multiplied by once `steps_taken` steps are done.
  constexpr double factor(int64_t steps_taken) const;
};

constexpr double Schedule::factor(int64_t steps_taken) const {
  if (steps_taken < warmup_steps)
    return static_cast<double>(steps_taken + 1) / static_cast<double>(warmup_steps);
  const auto anneal = [](double from, double to, double progress) {
    return to + (from - to) * (1 + std::cos(std::numbers::pi * std::min(progress, 1.0))) / 2;
  };
  const auto now = static_cast<double>(steps_taken - warmup_steps);
  const auto length = static_cast<double>(total_steps - warmup_steps);
  switch (kind) {
    case step:
      return std::pow(gamma, std::floor(now / static_cast<double>(step_size)));
    case cosine:
      return anneal(1, final_factor, now / length);
    case one_cycle: {
      const double peak = pct_start * length - 1;
      if (now < peak) return anneal(1 / div_factor, 1, now / peak);
      if (now == peak) return 1;
      return anneal(1, 1 / (div_factor * final_div_factor), (now - peak) / (length - 1 - peak));
    }
    case constant:
      break;
  }
  return 1;
}

/// As PyTorch's GradScaler: the scale halves at each overflow, and doubles after a run of steps with none.
namespace loss_scaling {
constexpr float initial = 65536;
constexpr float lowest = 1;
constexpr float highest = 0x1p126F;
constexpr float steps_to_grow = 2000;
}  // namespace loss_scaling

}  // namespace plumb
