#pragma once

#include <functional>
#include <vector>

#include "cuda/api.h"
#include "plumb/core/device.h"

// Few of a step's kernels fill the GPU. So its graph has branches: a weight's gradient, say, runs beside the
// rest of the backward pass.

namespace plumb::cuda {

/// No launch overtakes one that is this many places before it.
constexpr size_t branch_reach = 16;

/// Target::reuse_delay(). The kernels of large values fill the GPU by themselves.
constexpr int reuse_delay_for_branches(size_t bytes) { return bytes <= 16 << 20 ? branch_reach : 0; }

/// For each launch, the fewest earlier ones that it must wait for if every byte is to be read and written in
/// the order of the list.
std::vector<std::vector<size_t>> dependencies_of(const std::vector<Launch>& launches);

/// Enqueues the launches on a stream that is capturing, each after its dependencies alone.
void capture_in_branches(cudaStream_t stream, const std::vector<Launch>& launches,
                         const std::function<void(const Launch&)>& enqueue);

}  // namespace plumb::cuda
