#include "plumb/core/device.h"

#include <utility>

#include "check.h"

namespace plumb {
namespace {

thread_local DeviceScope* innermost_scope = nullptr;

}  // namespace

Kernel Target::choose(const Node& node) const {
  std::vector<Kernel> kernels = candidates(node);
  if (kernels.empty()) throw InputError(fmt::format("{} has no kernel for {}", description(), node.text()));
  return std::move(kernels.front());
}

DeviceScope::DeviceScope(std::shared_ptr<Device> device)
    : device_(std::move(device)), outer_(std::exchange(innermost_scope, this)) {}

DeviceScope::~DeviceScope() { innermost_scope = outer_; }

Device& DeviceScope::current() {
  return innermost_scope != nullptr ? *innermost_scope->device_ : *default_device();
}

}  // namespace plumb
