#pragma once

#include <optional>

#include "plumb/core/device.h"

namespace plumb {

/// Ordered with the device's other work.
using CopyBytes = std::function<void(void* to, const void* from, size_t bytes)>;

/// For StartSum and FinishSum, on any device. Nothing for another op.
std::optional<Kernel> collective_kernel(const Node& node, const CopyBytes& copy);

/// Makes each launch that runs while a sum is under way end with Exchange::advance().
void advance_sums_between(std::vector<Launch>& launches);

}  // namespace plumb
