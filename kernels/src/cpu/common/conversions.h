#pragma once

#include <cstdint>

namespace plumb {
class BFloat16;
}

namespace plumb::cpu {

/// A path's loops between bfloat16 and float32. They round as BFloat16 does.
struct Conversions {
  void (*widen)(const BFloat16* from, int64_t count, float* to);
  void (*narrow)(const float* from, int64_t count, BFloat16* to);
};

}  // namespace plumb::cpu
