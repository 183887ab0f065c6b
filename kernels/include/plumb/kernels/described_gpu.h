#pragma once

#include "plumb/core/device.h"

namespace plumb {

/// A GPU that is not there. Steps can be planned for it and run, which computes nothing, and only counts.
class DescribedGpu : public Device {
 public:
  struct Work {
    /// A library's call counts as one, and so does a copy.
    int64_t launches = 0;
    /// What Plumb's own kernels read and write, as if nothing stayed in the cache from one pass to the next.
    size_t moved_bytes = 0;
  };

  /// What it was given since the last call.
  virtual Work take_work() = 0;
};

/// cuDNN plans its convolutions, so this throws InputError where NVIDIA's libraries cannot be found.
std::shared_ptr<DescribedGpu> described_h100();

}  // namespace plumb
