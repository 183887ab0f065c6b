#pragma once

#include <memory>

#include "plumb/core/device.h"

namespace plumb {

enum class Kernels : uint8_t {
  /// The fastest way we know: fused, threaded SIMD.
  tuned,
  /// Each op as a plain call to OpenBLAS or Eigen, unfused.
  library,
};

struct CpuOptions {
  static constexpr int max_threads = 1024;

  Kernels kernels = Kernels::tuned;
  /// 0 means available_threads().
  int threads = 0;
};

/// Computes in float32, flushing denormals to zero while a step runs.
std::shared_ptr<Device> cpu_device(const CpuOptions& options = {});

/// Runs each op's naive reference, in float64 and rounded to the type of the result. It is slow.
std::shared_ptr<Device> reference_device();

/// The processors this process may use: its affinity mask, capped by its container's CPU quota.
int available_threads();

}  // namespace plumb
