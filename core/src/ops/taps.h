#pragma once

#include "plumb/core/ops/window.h"

namespace plumb {

/// Tap (r, s) of output pixel (y, x), which falls on input pixel (h, w).
struct Tap {
  int64_t y, x, r, s, h, w;
};

/// Calls visit(tap) for every tap that falls inside the image, window by window.
template <class Visit>
void for_each_tap(const Window& window, const Visit& visit) {
  for (int64_t y = 0; y < window.output.h; ++y) {
    for (int64_t x = 0; x < window.output.w; ++x) {
      for (int64_t r = 0; r < window.kernel.h; ++r) {
        for (int64_t s = 0; s < window.kernel.w; ++s) {
          const int64_t h = y * window.stride.h - window.padding.h + r * window.dilation.h;
          const int64_t w = x * window.stride.w - window.padding.w + s * window.dilation.w;
          if (h >= 0 && h < window.input.h && w >= 0 && w < window.input.w) visit(Tap{y, x, r, s, h, w});
        }
      }
    }
  }
}

}  // namespace plumb
