#pragma once

#include "cpu/common/map.h"
#include "cpu/thread_pool.h"
#include "time_loop.h"

namespace plumb::cpu {

/// For a node of an ops::PlainRecurrence. `product` is the path's kernel for product_of_step(node).
Kernel plain_recurrent_kernel(const Node& node, Kernel product, ThreadPool& pool, MapOf map_of);

}  // namespace plumb::cpu
