// plumb-kernels with kernels that compute a node as Plumb does, and then make one mistake each.

#include <cmath>
#include <stdexcept>

#include "plumb/kernels/devices.h"
#include "plumb/microkernels/race.h"

using namespace plumb;

int main(int argc, char** argv) {
  const std::shared_ptr<Device> device = cpu_device({.threads = 1});
  const auto candidates = [&](const Node& node, int /*threads*/) {
    const Kernel right = device->choose(node);
    const int64_t count = node.outputs[0].shape.count();
    const auto with = [&](const char* name, const std::function<void(const Operands&)>& mistake) {
      return Kernel{name, right.workspace_bytes, [=](const Operands& at) {
                      right.enqueue(at);
                      mistake(at);
                    }};
    };
    return std::vector<Kernel>{
        with("last_value", [=](const Operands& at) { at.out()[count - 1] += 0.05F; }),
        with("unwritten", [=](const Operands& at) { at.out()[count / 3] = NAN; }),
        with("past_the_end", [=](const Operands& at) { at.out()[count] = 0; }),
        with("past_the_workspace", [bytes = right.workspace_bytes](
                                       const Operands& at) { static_cast<char*>(at.workspace)[bytes] = 0; }),
        with("throws", [](const Operands& /*at*/) { throw std::runtime_error("no <such> luck"); }),
        with("right", [](const Operands& /*at*/) {}),
        with("changed_input", [](const Operands& at) { at.in(0)[0] = 2; })};
  };
  return race_kernels(argc, argv, {{"faulty", candidates}});
}
