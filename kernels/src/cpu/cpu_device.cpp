#include "cpu/cpu_device.h"

#include <cstring>
#include <fmt/core.h>

#include "collective.h"
#include "cpu/common/common.h"
#include "cpu/processor.h"
#include "host_replay.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/indexing.h"
#include "plumb/core/ops/movement.h"

namespace plumb::cpu {
namespace {

/// Such a node's kernels take any type as it is.
bool only_moves_bytes(const Node& node) {
  if (ops::Gathering::of(node.op) != nullptr) return node.inputs[0].dtype == node.outputs[0].dtype;
  return node.op.is<ops::Copy, ops::Concat, ops::Assign, ops::IndexCopy, ops::Flip>();
}

}  // namespace

std::string CpuDevice::description() const {
  return fmt::format("{}, {}, {} thread{}", processor_name(), path_description(), pool_.size(),
                     pool_.size() == 1 ? "" : "s");
}

std::vector<Kernel> CpuDevice::candidates(const Node& node) const {
  if (node.uses(DType::float64)) return {};
  if (node.op.is<ops::Cast>()) return {cast_kernel(node, pool_, conversions_)};
  const auto copy = [this](void* to, const void* from, size_t bytes) {
    pool_.for_ranges(
        static_cast<int64_t>(bytes), sizeof(float) * grain_for(1), [&](int64_t begin, int64_t end) {
          std::memcpy(static_cast<char*>(to) + begin, static_cast<const char*>(from) + begin, end - begin);
        });
  };
  if (std::optional<Kernel> collective = collective_kernel(node, copy)) return {std::move(*collective)};
  if (!needs_emulation(node) || only_moves_bytes(node)) return candidates_as_taken(node, node);
  std::vector<Kernel> kernels = narrow_candidates(node, pool_);
  if (!kernels.empty()) return kernels;
  const Node wide = in_float32(node);
  for (const Kernel& kernel : candidates_as_taken(wide, node))
    kernels.push_back(emulated(node, wide, kernel, pool_, conversions_));
  return kernels;
}

std::vector<Kernel> CpuDevice::candidates_as_taken(const Node& node, const Node& stored) const {
  std::vector<Kernel> kernels = path_candidates(node, stored, pool_);
  if (kernels.empty() && node.epilogue.empty()) {
    if (std::optional<Kernel> common = common_kernel(node, pool_)) kernels.push_back(std::move(*common));
  }
  return kernels;
}

Device::Replay CpuDevice::record(std::vector<Launch> launches) {
  advance_sums_between(launches);
  return [this, replay = host_replay(std::move(launches))] {
    const std::scoped_lock turn(turn_);
    const FlushDenormals flush;
    replay();
  };
}

}  // namespace plumb::cpu
