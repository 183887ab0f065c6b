#pragma once

#include <gmock/gmock.h>

#include "cuda/double/double.h"
#include "cuda/shim/grid.h"
#include "plumb/kernels/devices.h"

namespace plumb::test {

/// Undoes whatever a test does to the double and the shim.
class OnDouble : public ::testing::Test {
 protected:
  ~OnDouble() override {
    gpu::machine() = intact;
    shim::settings = {};
  }

  /// For a function that a test puts in a table to pass its call on to.
  static inline const gpu::Machine intact = gpu::machine();
};

}  // namespace plumb::test
