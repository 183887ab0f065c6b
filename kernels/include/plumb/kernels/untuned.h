#pragma once

#include "plumb/core/device.h"

namespace plumb {

/// Another device, but planning takes each node's first candidate, without checking or timing any. It is for
/// looking at a plan quickly: a GPU may choose other kernels when it runs the step.
class Untuned : public Device {
 public:
  explicit Untuned(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  std::string description() const override { return device_->description(); }
  bool fuses(const Node& node) const override { return device_->fuses(node); }
  Graph rewrite(Graph graph) const override { return device_->rewrite(std::move(graph)); }
  std::vector<Kernel> candidates(const Node& node) const override { return device_->candidates(node); }
  bool emulates(Precision precision) const override { return device_->emulates(precision); }
  const std::shared_ptr<Memory>& memory() const override { return device_->memory(); }
  Replay record(std::vector<Launch> launches) override { return device_->record(std::move(launches)); }
  void synchronize() override { device_->synchronize(); }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace plumb
