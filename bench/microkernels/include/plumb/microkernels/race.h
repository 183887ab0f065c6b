#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plumb/core/device.h"

namespace plumb {

/// CPU kernels of your own, which `--with` and the results know by `name`.
struct OwnKernels {
  std::string name;
  /// The kernels for this node, to run on so many threads. Return none for a node that you do not compute.
  std::function<std::vector<Kernel>(const Node& node, int threads)> candidates;
};

/// All of `plumb-kernels`, with your kernels verified and raced beside the others. Returns the exit status.
int race_kernels(int argc, char** argv, const std::vector<OwnKernels>& own = {});

}  // namespace plumb
