#include "cuda/described_gpu.h"

#include <fmt/core.h>
#include <utility>

#include "cuda/branches.h"
#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/passes/passes.h"
#include "plumb/kernels/described_gpu.h"

namespace plumb {
namespace cuda {
namespace {

constexpr int h100_multiprocessors = 132;
constexpr size_t h100_shared_bytes = 232448;

/// Gives out addresses with nothing behind them, and counts the copies that it is asked for.
class DescribedMemory final : public Memory {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override {
    next_ += round_up(static_cast<int64_t>(bytes), alignment);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): nothing follows it
    return {reinterpret_cast<void*>(next_ - round_up(static_cast<int64_t>(bytes), alignment)),
            [](void* /*block*/) {}};
  }

  void copy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override { ++copies; }

  int64_t copies = 0;

 private:
  uintptr_t next_ = alignment;
};

/// Plans and enqueues as a GPU's tuned path does, with each node's first candidate.
class DescribedH100 final : public DescribedGpu {
 public:
  std::string description() const override { return "a described H100, tuned kernels"; }
  bool fuses(const Node& node) const override { return fuses_on_gpu(node); }
  Graph rewrite(Graph graph) const override { return rewrite_for_gpu(std::move(graph), *this, context_); }
  std::vector<Kernel> candidates(const Node& node) const override { return kernels_for(node, context_); }
  int reuse_delay(size_t bytes) const override { return reuse_delay_for_branches(bytes); }
  const std::shared_ptr<Memory>& memory() const override { return as_memory_; }
  void synchronize() override {}

  Replay record(std::vector<Launch> launches) override {
    return [this, launches = std::move(launches)] {
      for (const Launch& launch : launches) {
        launch.kernel.enqueue(launch.operands);
        moved_bytes_ += launch.kernel.moved_bytes.value_or(operand_bytes(launch.node));
      }
    };
  }

  Work take_work() override {
    return {std::exchange(description_.launches, 0) + std::exchange(memory_->copies, 0),
            std::exchange(moved_bytes_, 0)};
  }

 private:
  std::shared_ptr<DescribedMemory> memory_ = std::make_shared<DescribedMemory>();
  std::shared_ptr<Memory> as_memory_ = memory_;
  Description description_{h100_properties()};
  Context context_{
      .multiprocessors = h100_multiprocessors, .shared_bytes = h100_shared_bytes, .described = &description_};
  size_t moved_bytes_ = 0;
};

}  // namespace

Descriptor h100_properties() {
  const std::string properties = fmt::format(R"({{
    "deviceName": "NVIDIA H100 80GB HBM3", "deviceVer": 900, "driverVer": 13000,
    "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
    "multiProcessorCount": {}, "warpSize": 32, "smClockRateKHz": 1980000, "memClockRateKHz": 2619000,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": {},
    "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85017493504, "l2CacheSize": 52428800,
    "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32, "maxThreadsPerSM": 2048,
    "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64], "maxGridSize": [2147483647, 65535, 65535]
  }})",
                                             h100_multiprocessors, h100_shared_bytes);
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, std::string_view(properties))
      .finalize();
}

}  // namespace cuda

std::shared_ptr<DescribedGpu> described_h100() { return std::make_shared<cuda::DescribedH100>(); }

}  // namespace plumb
