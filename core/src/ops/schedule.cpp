#include <algorithm>
#include <cmath>
#include <numbers>

#include "check.h"
#include "plumb/core/ops/update.h"

namespace plumb {
namespace {

double anneal(double from, double to, double progress) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * std::min(progress, 1.0))) / 2;
}

}  // namespace

void Schedule::validate() const {
  require(warmup_steps >= 0, "warmup_steps must not be negative");
  if (kind == step)
    require(step_size >= 1 && gamma >= 0, "a step schedule needs a step_size from 1 and a gamma from 0");
  if (kind == cosine || kind == one_cycle) {
    require(total_steps > warmup_steps, "total_steps, {}, must be more than warmup_steps, {}", total_steps,
            warmup_steps);
  }
  if (kind == cosine) require(final_factor >= 0, "final_factor must not be negative");
  if (kind == one_cycle) {
    require(pct_start >= 0 && pct_start <= 1, "pct_start must be from 0 to 1");
    require(div_factor > 0 && final_div_factor > 0, "div_factor and final_div_factor must be positive");
  }
}

double Schedule::factor(int64_t steps_taken) const {
  if (steps_taken < warmup_steps)
    return static_cast<double>(steps_taken + 1) / static_cast<double>(warmup_steps);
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

Types ops::BeginStep::infer(const Types& in) const {
  schedule.validate();
  require_type(in.at(0), {{}, DType::int64}, "the step count");
  require(is_floating(in.at(1).dtype) && in[1].shape.rank() == 0, "the rate must be a floating-point scalar");
  return {in[1]};
}

void ops::BeginStep::reference(Arrays& in, Arrays& out) const {
  out[0].values[0] = in[1].values[0] * schedule.factor(static_cast<int64_t>(in[0].values[0]));
  in[0].values[0] += 1;
}

}  // namespace plumb
