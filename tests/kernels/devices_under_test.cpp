#include "kernels/devices_under_test.h"

#include <cstdlib>
#include <fmt/core.h>

#include "cpu/library/library_device.h"
#include "cpu/tuned/tuned_device.h"
#include "kernels/emulated_routines.h"

namespace plumb::test {

const std::vector<NamedDevice>& devices_under_test() {
  static const std::vector<NamedDevice> all = [] {
    std::vector<NamedDevice> devices;
    const auto add = [&](std::string name, int threads, std::shared_ptr<Device> device) {
      std::erase(name, '-');
      devices.push_back({fmt::format("{}_{}", name, threads), std::move(device)});
    };
    const auto add_tuned = [&](const cpu::simd::Routines& routines, int threads,
                               const cpu::simd::PairRoutines* pairs = cpu::simd::supported_pair_routines()) {
      add(std::string("tuned_") + routines.name, threads, cpu::tuned_device(threads, routines, pairs));
    };
    const std::vector<const cpu::simd::Routines*> supported = cpu::simd::supported_routines();
    const std::vector<const cpu::library::EigenRoutines*> eigen = cpu::library::supported_eigen_routines();
    size_t turn = 0;
    for (const int threads : {1, 2, 5}) {
      // Each count of threads takes another build of Eigen, and so all builds are run.
      add("library", threads, cpu::library_device(threads, *eigen[turn++ % eigen.size()]));
      add_tuned(*supported.front(), threads);
    }
    for (size_t index = 1; index < supported.size(); ++index) add_tuned(*supported[index], 3);
    add_tuned(emulated_routines(), 2, &emulated_pair_routines());
    static const cpu::simd::PairRoutines choosy_pairs = cpu::simd::emulated::make_pair_routines();
    add_tuned(emulated_routines(), 3, &choosy_pairs);
    // Slow where there are far fewer cores.
    if (std::getenv("PLUMB_FULL_TESTS") != nullptr) {
      for (const int threads : {16, 64}) add_tuned(*supported.front(), threads);
      add_tuned(emulated_routines(), 16, &emulated_pair_routines());
    }
    return devices;
  }();
  return all;
}

}  // namespace plumb::test
