#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "plumb/core/device.h"

namespace plumb::test {

struct NamedDevice {
  /// Letters, digits and underscores, as in a test's name.
  std::string name;
  std::shared_ptr<Device> device;

  friend std::ostream& operator<<(std::ostream& out, const NamedDevice& named) { return out << named.name; }
};

/// Both CPU paths with one thread, with two, and with an awkward number; then the tuned path on each narrower
/// instruction set, and with 16 emulated lanes and bfloat16 pairs, for all products and then for those that
/// repay them. In cuda_tests, both CUDA paths instead.
const std::vector<NamedDevice>& devices_under_test();

}  // namespace plumb::test
