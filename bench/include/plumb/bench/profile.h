#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plumb/core/compile.h"

namespace plumb {

/// Each kernel's median time over `steps` real steps, in the order they run. The step should be warm.
std::vector<KernelTime> profile_kernels(Step& step, std::span<const Tensor> inputs, int steps = 7);

/// "forward", "backward" or "update" for each of a training step's kernels, which are in the order they run.
std::vector<std::string_view> phases_of(const std::vector<KernelTime>& kernels);

/// One layer's kernels in one phase.
struct LayerTime {
  /// "(optimizer)" or "(no layer)" outside the model's layers.
  std::string layer;
  std::string_view phase;
  double seconds = 0, flops = 0;
  int64_t launches = 0;
  /// Their distinct names, the slowest first.
  std::vector<std::string> kernels{};
};

/// The slowest first.
std::vector<LayerTime> by_layer(const std::vector<KernelTime>& kernels);

}  // namespace plumb
