#include "host_replay.h"

#include "plumb/core/index_check.h"

namespace plumb {

Device::Replay host_replay(std::vector<Launch> launches) {
  std::vector<std::vector<IndexCheck>> checks;
  checks.reserve(launches.size());
  for (const Launch& launch : launches) checks.push_back(IndexCheck::of(launch.node));
  return [launches = std::move(launches), checks = std::move(checks)] {
    for (size_t index = 0; index < launches.size(); ++index) {
      const Launch& launch = launches[index];
      for (const IndexCheck& check : checks[index]) check(launch.operands.inputs[check.input]);
      launch.kernel.enqueue(launch.operands);
    }
  };
}

}  // namespace plumb
