#include "divergence.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace plumb {
namespace {

constexpr std::string_view advice = "try a lower learning rate or gradient clipping, and check the data";

}  // namespace

void require_finite(double loss, int64_t first_step, int64_t last_step) {
  if (std::isfinite(loss)) return;
  const std::string when = first_step == last_step ? fmt::format("at step {}", last_step)
                                                   : fmt::format("in steps {} to {}", first_step, last_step);
  throw Error(fmt::format("the loss became non-finite ({}) {}; {}", std::isnan(loss) ? "NaN" : "infinite",
                          when, advice));
}

void require_finite(const TensorMap& tensors, int64_t steps_taken) {
  for (const auto& [name, tensor] : tensors) {
    if (widened(tensor.type()).dtype != DType::float32) continue;
    const bool is_readable = tensor.dtype() == DType::float32 && tensor.storage()->on_host();
    const Tensor values = is_readable ? tensor : tensor.to(DType::float32);
    if (!std::ranges::all_of(values.data(), [](float value) { return std::isfinite(value); })) {
      throw Error(fmt::format("\"{}\" is non-finite after step {}; {}", name, steps_taken, advice));
    }
  }
}

void require_useful_steps(const LossScale& scaling, const Progress& progress) {
  if (!scaling.exhausted && progress.skipped_steps < progress.total_steps) return;
  throw Error(fmt::format(
      "{} of {} steps were skipped for non-finite gradients, and the loss scale has fallen to {}; {}",
      progress.skipped_steps, progress.step, scaling.scale,
      scaling.exhausted ? "check the data, or try a lower learning rate or mixed-bf16"
                        : "nothing was trained, so take more steps"));
}

}  // namespace plumb
