#include "plumb/kernels/described_gpu.h"
#include "plumb/kernels/devices.h"
#include "plumb/kernels/gpu_exchange.h"

// Takes the place of cuda/ in a build without the toolkit.

namespace plumb {

bool has_gpu() { return false; }

int gpu_count() { return 0; }

std::shared_ptr<Exchange> gpu_exchange(const Device& /*device*/, const Rendezvous& /*rendezvous*/) {
  throw InputError("this build has no CUDA back end, and so no NCCL");
}

std::optional<size_t> peak_gpu_bytes(const Device& /*device*/) { return std::nullopt; }

std::optional<size_t> free_gpu_bytes(const Device& /*device*/) { return std::nullopt; }

KernelChoices kernel_choices(const Device& /*device*/) { return {}; }

void prefer_kernels(Device& /*device*/, const KernelChoices& /*choices*/) {}

std::shared_ptr<DescribedGpu> described_h100() {
  throw InputError("this build has no CUDA back end; install the CUDA toolkit and cuDNN, and build again");
}

std::shared_ptr<Device> cuda_device(const CudaOptions& /*options*/) {
  throw InputError(
      "no usable GPU: this build has no CUDA back end; install the CUDA toolkit and cuDNN, and build again");
}

}  // namespace plumb
