#pragma once

#include "records.h"

namespace plumb::cli {

/// A row for each layer and phase, the slowest first.
void print_profile(const BenchRecord& record);

/// Cells of a table. The second is empty if there are no FLOPs.
std::string milliseconds(double seconds);
std::string gigaflops(double flops, double seconds);

}  // namespace plumb::cli
