#pragma once

#include "plumb/kernels/devices.h"

namespace plumb::test {

/// A device on the host whose kernels a test supplies.
class MockDevice : public Device {
 public:
  using Candidates = std::function<std::vector<Kernel>(const Node&)>;

  explicit MockDevice(Candidates kernels_of) : kernels_of_(std::move(kernels_of)) {}

  std::string description() const override { return "a mock device"; }
  bool fuses(const Node& /*node*/) const override { return false; }
  std::vector<Kernel> candidates(const Node& node) const override { return kernels_of_(node); }
  const std::shared_ptr<Memory>& memory() const override { return host_memory(); }
  Replay record(std::vector<Launch> launches) override {
    return reference_device()->record(std::move(launches));
  }
  void synchronize() override {}

 private:
  Candidates kernels_of_;
};

}  // namespace plumb::test
