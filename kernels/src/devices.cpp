#include "plumb/kernels/devices.h"

#include <fmt/core.h>

#include "cpu/free_memory.h"
#include "cpu/library/blas.h"
#include "cpu/library/library_device.h"
#include "cpu/processor.h"
#include "cpu/tuned/tuned_device.h"
#include "plumb/core/default_device.h"

namespace plumb {

int available_threads() { return std::min(cpu::usable_processors(), CpuOptions::max_threads); }

size_t free_host_bytes() { return cpu::free_memory("/"); }

CpuSupport cpu_support() {
  const std::string instruction_set = cpu::simd::supported_routines().front()->name;
  return {.processor = cpu::processor_name(),
          .instruction_set = instruction_set,
          .blas = cpu::library::blas_description(),
          .blas_caution = cpu::library::old_blas_kernels(cpu::library::blas_core_name(), instruction_set)};
}

std::shared_ptr<Device> cpu_device(const CpuOptions& options) {
  if (options.threads < 0 || options.threads > CpuOptions::max_threads) {
    throw InputError(
        fmt::format("threads must be from 1 to {}, not {}", CpuOptions::max_threads, options.threads));
  }
  const int threads = options.threads > 0 ? options.threads : available_threads();
  if (options.kernels == Kernels::library)
    return cpu::library_device(threads, *cpu::library::supported_eigen_routines().front());
  return cpu::tuned_device(threads, *cpu::simd::supported_routines().front());
}

/// Runs before a program's own static constructors, which may use ops. kernels/CMakeLists.txt names it to the
/// linker, or a static link would leave it out of a program that names no device.
extern "C" [[gnu::constructor(101)]] void plumb_offer_cpu_device() {
  set_default_device_factory([] { return cpu_device(); });
}

}  // namespace plumb
