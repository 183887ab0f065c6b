#pragma once

#include "records.h"

namespace plumb::cli {

/// "forward", "backward" or "update" for each of a training step's kernels, which are in the order they run.
std::vector<std::string_view> phases_of(const std::vector<KernelTime>& kernels);

/// A row for each layer and phase, the slowest first.
void print_profile(const BenchRecord& record);

/// Cells of a table. The second is empty if there are no FLOPs.
std::string milliseconds(double seconds);
std::string gigaflops(double flops, double seconds);

}  // namespace plumb::cli
