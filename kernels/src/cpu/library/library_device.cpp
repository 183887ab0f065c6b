#include "cpu/library/library_device.h"

#include <fmt/core.h>

#include "cpu/cpu_device.h"
#include "cpu/library/blas.h"
#include "cpu/library/kernels.h"

namespace plumb::cpu {
namespace {

class LibraryDevice final : public CpuDevice {
 public:
  using CpuDevice::CpuDevice;

  bool fuses(const Node& /*node*/) const override { return false; }

  Replay record(std::vector<Launch> launches) override {
    return [replay = CpuDevice::record(std::move(launches))] {
      const library::SerialBlas serial;
      replay();
    };
  }

 private:
  std::string path_description() const override {
    return fmt::format("library kernels (OpenBLAS for {}, Eigen)", library::blas_core_name());
  }

  std::vector<Kernel> path_candidates(const Node& node, ThreadPool& pool) const override {
    using namespace library;
    if (!node.epilogue.empty()) return {};
    for (const auto part :
         {matmul_kernel, attention_kernel, convolution_kernel, pooling_kernel, elementwise_kernel,
          normalization_kernel, loss_kernel, recurrent_kernel, update_kernel}) {
      if (auto kernel = part(node, pool)) return {std::move(*kernel)};
    }
    return {};
  }
};

}  // namespace

std::shared_ptr<Device> library_device(int threads) { return std::make_shared<LibraryDevice>(threads); }

}  // namespace plumb::cpu
