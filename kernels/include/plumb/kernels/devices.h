#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "plumb/core/device.h"

namespace plumb {

enum class Kernels : uint8_t {
  /// The fastest way we know.
  tuned,
  /// Each op as a plain library call, unfused.
  library,
};

struct CpuOptions {
  static constexpr int max_threads = 1024;

  Kernels kernels = Kernels::tuned;
  /// 0 means available_threads().
  int threads = 0;
};

/// Computes in float32, flushing denormals to zero while a step runs.
std::shared_ptr<Device> cpu_device(const CpuOptions& options = {});

/// What the CPU's kernels run on here.
struct CpuSupport {
  std::string processor;
  /// The widest that both the processor and Plumb have, such as "AVX2".
  std::string instruction_set;
  /// That of Kernels::library, with the processor for which it chose its kernels.
  std::string blas;
  /// A sentence if those are older than the instruction set allows.
  std::optional<std::string> blas_caution;
};

CpuSupport cpu_support();

struct CudaOptions {
  int index = 0;
  Kernels kernels = Kernels::tuned;
  /// Whether a step is replayed as one CUDA graph, or launched kernel by kernel.
  bool graphs = true;
};

/// Throws InputError, saying why, when there is no usable GPU.
std::shared_ptr<Device> cuda_device(const CudaOptions& options = {});

/// Whether this build has the CUDA back end, and the driver reports a GPU.
bool has_gpu();

/// The most memory that Plumb has held at once on this device's GPU, which leaves out the driver's and the
/// libraries' own. Nothing for a device that is not a GPU.
std::optional<size_t> peak_gpu_bytes(const Device& device);

/// What is free now on this device's GPU. Nothing for a device that is not a GPU.
std::optional<size_t> free_gpu_bytes(const Device& device);

/// What this process can still take without swapping, within its container's limit and its own.
size_t free_host_bytes();

/// The names of kernels, by a text that describes their node.
using KernelChoices = std::map<std::string, std::string>;

/// Those that a GPU has chosen or been told to prefer. The CPU chooses by rule, and has none to remember.
KernelChoices kernel_choices(const Device& device);

/// In steps that it plans from now on, a GPU takes these instead of the fastest, since the last bits depend
/// on the kernel. It still checks them, and has a notice for one that it cannot use.
void prefer_kernels(Device& device, const KernelChoices& choices);

/// Runs each op's naive reference, in float64 and rounded to the type of the result. It is slow.
std::shared_ptr<Device> reference_device();

/// The processors this process may use: its affinity mask, capped by its container's CPU quota.
int available_threads();

}  // namespace plumb
