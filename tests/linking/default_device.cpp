// A program that names nothing of kernels/ still runs its ops on the tuned CPU device, even before main().

#include <cstdio>

#include "plumb/core/device.h"
#include "plumb/core/functions.h"

namespace {

const double sum_before_main = (plumb::Tensor::full({}, 2) + plumb::Tensor::full({}, 3)).item();

}  // namespace

int main() {
  const std::string device = plumb::DeviceScope::current().description();
  std::printf("2 + 3 is %g on %s\n", sum_before_main, device.c_str());
  return sum_before_main == 5 && device.find("tuned kernels") != std::string::npos ? 0 : 1;
}
