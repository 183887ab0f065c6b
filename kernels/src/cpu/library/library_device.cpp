#include "cpu/library/library_device.h"

#include <fmt/core.h>

#include "cpu/cpu_device.h"
#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"

namespace plumb::cpu {
namespace {

class LibraryDevice final : public CpuDevice {
 public:
  LibraryDevice(int threads, const library::EigenRoutines& eigen) : CpuDevice(threads), eigen_(eigen) {}

  bool fuses(const Node& /*node*/) const override { return false; }

  Replay record(std::vector<Launch> launches) override {
    return [replay = CpuDevice::record(std::move(launches))] {
      const library::SerialBlas serial;
      replay();
    };
  }

 private:
  std::string path_description() const override {
    return fmt::format("library kernels (OpenBLAS for {}, Eigen for {})", library::blas_core_name(),
                       eigen_.name);
  }

  std::vector<Kernel> path_candidates(const Node& node, const Node& /*stored*/,
                                      ThreadPool& pool) const override {
    using namespace library;
    if (!node.epilogue.empty()) return {};
    for (const auto part :
         {matmul_kernel, attention_kernel, depthwise_kernel, convolution_kernel, pooling_kernel,
          elementwise_kernel, normalization_kernel, loss_kernel, recurrent_kernel, update_kernel}) {
      if (auto kernel = part(node, {pool, eigen_})) return {std::move(*kernel)};
    }
    return {};
  }

  const library::EigenRoutines& eigen_;
};

}  // namespace

std::shared_ptr<Device> library_device(int threads, const library::EigenRoutines& eigen) {
  return std::make_shared<LibraryDevice>(threads, eigen);
}

}  // namespace plumb::cpu
