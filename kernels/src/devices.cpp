#include "plumb/kernels/devices.h"

#include <fmt/core.h>

#include "cpu/free_memory.h"
#include "cpu/library/library_device.h"
#include "cpu/processor.h"
#include "cpu/tuned/tuned_device.h"

namespace plumb {

int available_threads() { return std::min(cpu::usable_processors(), CpuOptions::max_threads); }

size_t free_host_bytes() { return cpu::free_memory("/"); }

std::shared_ptr<Device> cpu_device(const CpuOptions& options) {
  if (options.threads < 0 || options.threads > CpuOptions::max_threads) {
    throw InputError(
        fmt::format("threads must be from 1 to {}, not {}", CpuOptions::max_threads, options.threads));
  }
  const int threads = options.threads > 0 ? options.threads : available_threads();
  if (options.kernels == Kernels::library) return cpu::library_device(threads);
  return cpu::tuned_device(threads, *cpu::simd::supported_routines().front());
}

const std::shared_ptr<Device>& default_device() {
  static const std::shared_ptr<Device> device = cpu_device();
  return device;
}

}  // namespace plumb
