#pragma once

#include "plumb/distributed/data_parallel.h"

namespace plumb {

/// Checks that the ranks' steps and options are alike, and gives each rank 0's state and choice of kernels.
void make_common_start(const Team& team, TrainingStep& step, const ParallelOptions& options);

}  // namespace plumb
