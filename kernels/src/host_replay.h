#pragma once

#include <functional>

#include "plumb/core/device.h"

namespace plumb {

/// Runs launches whose operands are in host memory, one after another. Labels, ids and lengths are checked
/// before the kernel that would index with them.
Device::Replay host_replay(std::vector<Launch> launches);

}  // namespace plumb
