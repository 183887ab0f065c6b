#include <algorithm>
#include <cmath>

#include "check.h"
#include "plumb/core/ops/update.h"

namespace plumb {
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

Types ops::BeginStep::infer(const Types& in) const {
  schedule.validate();
  require(max_norm >= 0, "the largest norm must not be negative");
  require_type(in.at(steps), {{}, DType::int64}, "the step count");
  const TensorType& scalar = in.at(base_rate);
  require(is_floating(scalar.dtype) && scalar.shape.rank() == 0, "the rate must be a floating-point scalar");
  const bool scaled = in.at(loss_scale).present();
  require_optional(in[loss_scale], scalar, "the loss scale");
  require_type(in[norm], scaled || max_norm > 0 ? scalar : TensorType{}, "the norm");
  require_type(in.at(clean_steps), in[loss_scale], "the count of clean steps");
  require_type(in.at(skips), scaled ? TensorType{{2}, DType::int64} : TensorType{}, "the counts of skips");
  return {scalar, scalar, {{}, DType::int32}};
}

void ops::BeginStep::reference(Arrays& in, Arrays& out) const {
  const auto scalar = [&](Input input) -> double& { return in[input].values[0]; };
  const bool scaled = in[loss_scale].present();
  out[0].values[0] = scalar(base_rate) * schedule.factor(static_cast<int64_t>(scalar(steps)));
  if (scaled && !std::isfinite(scalar(norm))) {
    out[2].values[0] = 1;
    in[skips](0) += 1;
    in[skips](1) += scalar(loss_scale) <= loss_scaling::lowest ? 1 : 0;
    scalar(loss_scale) = std::max<double>(scalar(loss_scale) / 2, loss_scaling::lowest);
    scalar(clean_steps) = 0;
    return;
  }
  scalar(steps) += 1;
  const double unscale = scaled ? 1 / scalar(loss_scale) : 1;
  const double clip = max_norm > 0 ? std::min(max_norm / (scalar(norm) * unscale + 1e-6), 1.0) : 1;
  out[1].values[0] = (maximize ? -1 : 1) * unscale * clip;
  if (!scaled) return;
  scalar(clean_steps) = std::fmod(scalar(clean_steps), loss_scaling::steps_to_grow) + 1;
  if (scalar(clean_steps) == loss_scaling::steps_to_grow)
    scalar(loss_scale) = std::min<double>(scalar(loss_scale) * 2, loss_scaling::highest);
}

}  // namespace plumb
