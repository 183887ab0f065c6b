#include "host_replay.h"
#include "plumb/core/reference.h"
#include "plumb/kernels/devices.h"

namespace plumb {
namespace {

class ReferenceDevice final : public Device {
 public:
  std::string description() const override { return "the float64 reference"; }
  bool fuses(const Node& /*node*/) const override { return false; }
  std::vector<Kernel> candidates(const Node& node) const override {
    return {{"reference", 0, [node](const Operands& operands) { run_reference(node, operands); }}};
  }
  const std::shared_ptr<Memory>& memory() const override { return host_memory(); }
  Replay record(std::vector<Launch> launches) override { return host_replay(std::move(launches)); }
  void synchronize() override {}
};

}  // namespace

std::shared_ptr<Device> reference_device() { return std::make_shared<ReferenceDevice>(); }

}  // namespace plumb
