#include "host_replay.h"

namespace plumb {

Device::Replay host_replay(std::vector<Launch> launches) {
  std::vector<std::optional<IndexInput>> indices;
  indices.reserve(launches.size());
  for (const Launch& launch : launches) indices.push_back(launch.node.op.indices(launch.node.input_types()));
  return [launches = std::move(launches), indices = std::move(indices)] {
    for (size_t index = 0; index < launches.size(); ++index) {
      const auto& [node, kernel, operands] = launches[index];
      if (const std::optional<IndexInput>& use = indices[index])
        use->check(node.op.name(), node.inputs[use->input].shape, operands.in<int64_t>(use->input));
      kernel.enqueue(operands);
    }
  };
}

}  // namespace plumb
