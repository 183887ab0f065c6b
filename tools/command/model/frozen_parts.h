#pragma once

#include "cli/shared_options.h"
#include "model/memory_budget.h"
#include "plumb/models/build.h"

namespace plumb::cli {

/// Throws InputError for a wrong --freeze, in a command that would build the model late or never.
inline void check_freeze(const std::shared_ptr<Device>& device, const Workload& workload,
                         const SharedOptions& shared) {
  if (shared.freeze.empty()) return;
  require_room_for(*device, workload, shared.precision);
  training_step(device, workload, build_model(workload, /*seed=*/0), endless_run, shared.precision);
}

}  // namespace plumb::cli
