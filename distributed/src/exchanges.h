#pragma once

#include "plumb/core/device.h"
#include "plumb/core/ops/collective.h"
#include "plumb/distributed/team.h"

namespace plumb {

/// MPI's for a CPU, and NCCL's for a GPU. It is collective, and the team must have been launched.
std::shared_ptr<Exchange> exchange_for(const Team& team, const Device& device);

}  // namespace plumb
