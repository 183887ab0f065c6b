#pragma once

#include <functional>

#include "plain_step.h"
#include "plumb/core/device.h"

// The loop over time of an ops::PlainRecurrence, on any device. Each step is the device's own matrix product,
// and one pass over the step's values.

namespace plumb {

/// The MatMul of one step.
Node product_of_step(const Node& node);

/// `product` is a kernel for that, and `finish` enqueues the pass.
Kernel time_loop(const Node& node, Kernel product, std::function<void(const PlainStep&)> finish);

}  // namespace plumb
