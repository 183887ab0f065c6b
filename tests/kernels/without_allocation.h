#pragma once

#include "plumb/core/device.h"
#include "support/allocations.h"

namespace plumb::test {

/// Another device, whose replays throw if they allocate.
class WithoutAllocation final : public Device {
 public:
  explicit WithoutAllocation(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  std::string description() const override { return device_->description(); }
  bool fuses(const Node& node) const override { return device_->fuses(node); }
  Graph rewrite(Graph graph) const override { return device_->rewrite(std::move(graph)); }
  std::vector<Kernel> candidates(const Node& node) const override { return device_->candidates(node); }
  const std::shared_ptr<Memory>& memory() const override { return device_->memory(); }
  void synchronize() override { device_->synchronize(); }
  Replay record(std::vector<Launch> launches) override {
    return [replay = device_->record(std::move(launches))] {
      const int64_t before = allocation_count();
      replay();
      if (allocation_count() != before) throw Error("it allocated");
    };
  }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace plumb::test
