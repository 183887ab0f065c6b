#pragma once

#include <limits>

#include "plumb/core/ops/schedule.h"

namespace plumb {

/// ops::BeginStep for every device: its attributes and operands. run() is constexpr so that a CUDA kernel can
/// call it.
struct StepScalars {
  /// From an ops::BeginStep and its Operands, whose headers CUDA kernels do without.
  template <class Op, class Addresses>
  static StepScalars of(const Op& op, const Addresses& at) {
    return {op.schedule,
            op.max_norm,
            op.maximize,
            at.template in<int64_t>(Op::steps),
            at.in(Op::base_rate),
            at.in(Op::norm),
            at.in(Op::loss_scale),
            at.in(Op::clean_steps),
            at.template in<int64_t>(Op::skips),
            at.out(0),
            at.out(1),
            at.template out<int32_t>(2)};
  }

  constexpr void run() const {
    *rate = static_cast<float>(*base_rate * schedule.factor(*steps));
    const bool scaled = loss_scale != nullptr;
    *skip = scaled && !(*norm <= std::numeric_limits<float>::max()) ? 1 : 0;
    if (*skip != 0) {
      *scale = 0;
      shrink_loss_scale();
      return;
    }
    ++*steps;
    const double unscale = scaled ? 1.0 / *loss_scale : 1;
    const double clip = max_norm > 0 ? max_norm / (*norm * unscale + 1e-6) : 1;
    *scale = static_cast<float>((maximize ? -unscale : unscale) * (clip > 1 ? 1 : clip));
    if (scaled) count_clean_step();
  }

  constexpr void shrink_loss_scale() const {
    ++skips[0];
    if (*loss_scale <= loss_scaling::lowest) ++skips[1];
    *loss_scale = *loss_scale / 2 > loss_scaling::lowest ? *loss_scale / 2 : float{loss_scaling::lowest};
    *clean_steps = 0;
  }

  constexpr void count_clean_step() const {
    *clean_steps = *clean_steps < loss_scaling::steps_to_grow ? *clean_steps + 1 : 1;
    if (*clean_steps == loss_scaling::steps_to_grow && *loss_scale < loss_scaling::highest) *loss_scale *= 2;
  }

  Schedule schedule;
  double max_norm;
  bool maximize;
  int64_t* steps;
  const float* base_rate;
  const float* norm;
  float* loss_scale;
  float* clean_steps;
  int64_t* skips;
  float* rate;
  float* scale;
  int32_t* skip;
};

}  // namespace plumb
