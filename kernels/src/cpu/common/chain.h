#pragma once

#include "cpu/common/map.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// For an ops::Elementwise and its epilogue. It takes every step on one block, which stays in the first
/// cache, before it goes on to the next.
Kernel chain_kernel(const Node& node, ThreadPool& pool, MapOf map_of);

}  // namespace plumb::cpu
