#include "plumb/core/device.h"

#include <algorithm>
#include <utility>

#include "check.h"
#include "plumb/core/clock.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

thread_local DeviceScope* innermost_scope = nullptr;

}  // namespace

bool InPlace::suits(const Node& node) const {
  const Value &from = node.inputs[input], &to = node.outputs[output];
  return from.dtype == to.dtype && from.lies_as(to) && from.buffer().bytes() == to.bytes() &&
         std::ranges::count(node.inputs, from.id, &Value::id) == 1;
}

Graph Target::rewrite(Graph graph) const { return fuse(std::move(graph), *this); }

Kernel Target::choose(const Node& node) const {
  std::vector<Kernel> kernels = candidates(node);
  if (kernels.empty()) throw InputError(fmt::format("{} has no kernel for {}", description(), node.text()));
  return pick(node, std::move(kernels));
}

std::string Target::description_in(Precision precision) const {
  if (!emulates(precision)) return description();
  return fmt::format("{}; emulating {} (rounding only, no speed-up)", description(), name_of(precision));
}

std::vector<double> Device::time_each(const std::vector<Launch>& launches) {
  std::vector<Replay> replays;
  replays.reserve(launches.size());
  for (const Launch& launch : launches) replays.push_back(record({launch}));
  synchronize();
  std::vector<double> seconds;
  for (const Replay& replay : replays) {
    const double start = steady_seconds();
    replay();
    synchronize();
    seconds.push_back(steady_seconds() - start);
  }
  return seconds;
}

DeviceScope::DeviceScope(std::shared_ptr<Device> device)
    : device_(std::move(device)), outer_(std::exchange(innermost_scope, this)) {}

DeviceScope::~DeviceScope() { innermost_scope = outer_; }

Device& DeviceScope::current() {
  return innermost_scope != nullptr ? *innermost_scope->device_ : *default_device();
}

}  // namespace plumb
