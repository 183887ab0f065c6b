#pragma once

#include "fusion.h"
#include "plumb/core/device.h"
#include "plumb/kernels/devices.h"

namespace plumb::test {

/// The reference device, but taking a FixedEpilogue on every op but views and the elementwise ones, and
/// asking for a workspace.
class FusingDevice final : public Device {
 public:
  static constexpr size_t workspace_bytes = 1000;

  std::string description() const override { return "the fusing reference"; }
  bool fuses(const Node& node) const override {
    return node.op.layout() != Layout::view && node.op.name() != "elementwise" &&
           FixedEpilogue::of(node).has_value();
  }
  std::vector<Kernel> candidates(const Node& node) const override {
    Kernel kernel = reference_->choose(node);
    kernel.workspace_bytes = workspace_bytes;
    return {kernel};
  }
  const std::shared_ptr<Memory>& memory() const override { return reference_->memory(); }
  Replay record(std::vector<Launch> launches) override { return reference_->record(std::move(launches)); }
  void synchronize() override { reference_->synchronize(); }

 private:
  std::shared_ptr<Device> reference_ = reference_device();
};

}  // namespace plumb::test
