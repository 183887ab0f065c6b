#include "host_replay.h"

#include <fmt/core.h>

namespace plumb {
namespace {

void check_indices(const Launch& launch, const IndexInput& indices) {
  const Shape& shape = launch.node.inputs[indices.input].shape;
  const int64_t* values = launch.operands.in<int64_t>(indices.input);
  for (int64_t i = 0; i < shape.count(); ++i) {
    if (values[i] >= 0 && values[i] < indices.limit) continue;
    throw InputError(fmt::format("{}: {} {} in row {} is out of range: it must be from 0 to {}",
                                 launch.node.op.name(), indices.meaning, values[i],
                                 i / (shape.count() / shape[0]), indices.limit - 1));
  }
}

}  // namespace

Device::Replay host_replay(std::vector<Launch> launches) {
  std::vector<std::optional<IndexInput>> indices;
  indices.reserve(launches.size());
  for (const Launch& launch : launches) indices.push_back(launch.node.op.indices(launch.node.input_types()));
  return [launches = std::move(launches), indices = std::move(indices)] {
    for (size_t index = 0; index < launches.size(); ++index) {
      if (const std::optional<IndexInput>& input = indices[index]) check_indices(launches[index], *input);
      launches[index].kernel.enqueue(launches[index].operands);
    }
  };
}

}  // namespace plumb
