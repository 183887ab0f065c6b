#pragma once

#include <chrono>

namespace plumb {

/// Seconds since some fixed moment, by a clock that never goes back.
inline double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace plumb
