#include "cuda/branches.h"

#include <algorithm>
#include <numeric>

#include "plumb/core/ops/recurrent.h"

namespace plumb::cuda {
namespace {

/// The memory that a launch touches.
class Footprint {
 public:
  explicit Footprint(const Launch& launch)
      // cuDNN's recurrent layers have streams and memory of their own.
      : stands_alone_(launch.node.op.is<ops::Recurrent, ops::RecurrentGrad>() &&
                      launch.kernel.name.starts_with("cudnn")) {
    const auto& [node, kernel, at] = launch;
    for (int index = 0; index < std::ssize(node.inputs); ++index)
      add(node.inputs[index], at.inputs[index], node.writes(index));
    for (size_t index = 0; index < node.outputs.size(); ++index)
      add(node.outputs[index], at.outputs[index], true);
    const auto workspace = reinterpret_cast<uintptr_t>(at.workspace);
    if (kernel.workspace_bytes > 0) spans_.push_back({workspace, workspace + kernel.workspace_bytes, true});
  }

  bool conflicts_with(const Footprint& other) const {
    return stands_alone_ || other.stands_alone_ || std::ranges::any_of(spans_, [&](const Span& a) {
             return std::ranges::any_of(other.spans_, [&](const Span& b) {
               return (a.is_written || b.is_written) && a.begin < b.end && b.begin < a.end;
             });
           });
  }

 private:
  struct Span {
    uintptr_t begin, end;
    bool is_written;
  };

  /// A view counts as its whole buffer.
  void add(const Value& value, const void* first, bool is_written) {
    if (!value.present()) return;
    const uintptr_t begin = reinterpret_cast<uintptr_t>(first) - value.offset() * size_of(value.dtype);
    spans_.push_back({begin, begin + value.buffer().bytes(), is_written});
  }

  bool stands_alone_;
  std::vector<Span> spans_;
};

using GraphNodes = std::vector<cudaGraphNode_t>;

/// Those that the stream's next work would wait for.
GraphNodes ends_of_capture(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  size_t count = 0;
  check(runtime().cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
  return {nodes, nodes + count};
}

}  // namespace

std::vector<std::vector<size_t>> dependencies_of(const std::vector<Launch>& launches) {
  const std::vector<Footprint> footprints(launches.begin(), launches.end());
  std::vector<std::vector<size_t>> dependencies(launches.size());
  // Bit d says that the launch comes after the one d places before it.
  std::vector<uint64_t> ancestors(launches.size());
  for (size_t index = 0; index < launches.size(); ++index) {
    // The one that is branch_reach before it comes after all that are further still.
    for (size_t distance = 1; distance <= index && distance < 2 * branch_reach; ++distance) {
      const size_t earlier = index - distance;
      if ((ancestors[index] >> distance & 1) != 0) continue;
      if (distance < branch_reach && !footprints[index].conflicts_with(footprints[earlier])) continue;
      dependencies[index].push_back(earlier);
      ancestors[index] |= (ancestors[earlier] | 1) << distance;
    }
  }
  return dependencies;
}

void capture_in_branches(cudaStream_t stream, const std::vector<Launch>& launches,
                         const std::function<void(const Launch&)>& enqueue) {
  std::vector<GraphNodes> ends;
  const auto wait_for = [&](const std::vector<size_t>& earlier_launches) {
    GraphNodes waited;
    for (const size_t earlier : earlier_launches) {
      // A launch that enqueued nothing ends where it began, which may be where another does.
      for (cudaGraphNode_t node : ends[earlier]) {
        if (std::ranges::count(waited, node) == 0) waited.push_back(node);
      }
    }
    check(runtime().cudaStreamUpdateCaptureDependencies(stream, waited.data(), nullptr, waited.size(),
                                                        cudaStreamSetCaptureDependencies));
  };
  for (const std::vector<size_t>& dependencies : dependencies_of(launches)) {
    wait_for(dependencies);
    enqueue(launches[ends.size()]);
    ends.push_back(ends_of_capture(stream));
  }
  // A capture may end only once its branches are joined.
  std::vector<size_t> last(std::min(ends.size(), branch_reach));
  std::iota(last.begin(), last.end(), ends.size() - last.size());
  wait_for(last);
}

}  // namespace plumb::cuda
