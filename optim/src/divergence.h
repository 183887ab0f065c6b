#pragma once

#include "plumb/optim/fit.h"

// The signs that a run has gone wrong. Each function throws Error, with advice.

namespace plumb {

void require_finite(double loss, int64_t first_step, int64_t last_step);
void require_finite(const TensorMap& tensors, int64_t steps_taken);
/// That loss scaling has not skipped a step at its lowest scale, nor the whole run.
void require_useful_steps(const LossScale& scaling, const Progress& progress);

}  // namespace plumb
