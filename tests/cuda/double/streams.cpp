#include <algorithm>
#include <cstring>
#include <deque>
#include <fmt/core.h>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "cuda/double/double.h"
#include "cuda/double/frame.h"
#include "cuda/shim/grid.h"

// A stream does its work as late as it may: when the host waits for it. So a missing wait reads stale data.

struct CUgraphNode_st {
  std::function<void()> work;
  std::vector<cudaGraphNode_t> dependencies;
};

struct CUgraph_st {
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
  std::deque<std::function<void()>> queue;
  /// The first failure of work that has run, until a wait reports it.
  std::optional<std::string> fault;
};

struct CUevent_st {
  bool timed;
  cudaStream_t stream = nullptr;
  /// Of the latest record. It is empty until the stream gets there.
  std::shared_ptr<std::optional<int64_t>> time{};
  /// Whether that record was an edge of a graph, which the host can neither wait for nor time.
  bool is_captured = false;
  /// What the launches of graphs set, where it is an external event.
  std::shared_ptr<std::optional<int64_t>> time_in_graphs = std::make_shared<std::optional<int64_t>>();
};

namespace plumb::test::gpu {
namespace {

struct Capture {
  cudaStream_t stream;
  CUgraph_st graph{};
  /// What the next work waits for.
  std::vector<cudaGraphNode_t> ends{};
  /// What invalidated it.
  std::string spoiler{};
  /// The streams that it has forked to, and whether each has work that is not joined yet.
  std::map<cudaStream_t, bool> forks{};

  void add(std::function<void()> work) {
    graph.nodes.push_back(std::make_shared<CUgraphNode_st>(CUgraphNode_st{std::move(work), ends}));
    ends = {graph.nodes.back().get()};
  }
};
thread_local Capture* capture = nullptr;

/// Each piece of work takes one millisecond, so that choices made by timing repeat.
int64_t clock_milliseconds = 0;
bool has_met_illegal_address = false;

std::set<cudaStream_t>& streams() {
  // Never destroyed, since static tensors are freed late.
  static auto& all = *new std::set<cudaStream_t>;
  return all;
}

void require_stream(cudaStream_t stream, int status = cudaErrorInvalidResourceHandle) {
  if (streams().contains(stream)) return;
  forbid_in_capture("the default stream", status);
  throw Refusal{status, "the stream is destroyed, or is the default one, which is not ordered with ours"};
}

void run_next(cudaStream_t stream) {
  const std::function<void()> work = std::move(stream->queue.front());
  stream->queue.pop_front();
  const DeviceAccess access;
  try {
    work();
  } catch (const Refusal& refusal) {
    if (!stream->fault) stream->fault = refusal.reason;
  }
}

void finish(cudaStream_t stream) {
  while (!stream->queue.empty()) run_next(stream);
}

/// Unlike a GPU's, a fault is reported once, so that the tests can go on; all but a planted illegal address.
void report_fault(cudaStream_t stream) {
  require(!has_met_illegal_address, cudaErrorIllegalAddress, "an illegal memory access was encountered");
  if (stream->fault) throw Refusal{cudaErrorLaunchFailure, *std::exchange(stream->fault, {})};
}

void create_stream(cudaStream_t* stream, unsigned /*flags*/) {
  forbid_in_capture("making a stream", cudaErrorStreamCaptureUnsupported);
  streams().insert(*stream = new CUstream_st);
}

void destroy_stream(cudaStream_t stream) {
  require_stream(stream);
  finish(stream);
  streams().erase(stream);
  delete stream;
}

void synchronize(cudaStream_t stream) {
  forbid_in_capture("cudaStreamSynchronize", cudaErrorStreamCaptureUnsupported);
  require_stream(stream);
  ++counters().synchronizations;
  finish(stream);
  report_fault(stream);
}

void begin_capture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  require_stream(stream);
  require(capture == nullptr, cudaErrorIllegalState, "a capture is already under way");
  capture = new Capture{stream};
}

void end_capture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  require(capture != nullptr && capture->stream == stream, cudaErrorIllegalState, "no capture is under way");
  const std::unique_ptr<Capture> ended(std::exchange(capture, nullptr));
  require(ended->spoiler.empty(), cudaErrorStreamCaptureInvalidated, ended->spoiler);
  for (const auto& [fork, is_unjoined] : ended->forks)
    require(!is_unjoined, cudaErrorStreamCaptureUnjoined, "a stream was forked and not joined");
  *graph = new CUgraph_st(std::move(ended->graph));
}

void instantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  require(graph != nullptr, cudaErrorInvalidValue, "there is no graph");
  // Of the nodes that may run, the one captured last does. So a missing edge shows.
  auto ordered = std::make_shared<CUgraph_st>();
  std::set<cudaGraphNode_t> done;
  for (auto waiting = graph->nodes; !waiting.empty();) {
    const auto may_run = [&](const auto& node) {
      return std::ranges::all_of(node->dependencies, [&](auto other) { return done.contains(other); });
    };
    const auto next = std::prev(std::find_if(waiting.rbegin(), waiting.rend(), may_run).base());
    done.insert(next->get());
    ordered->nodes.push_back(*next);
    waiting.erase(next);
  }
  *executable = new CUgraphExec_st{std::move(ordered)};
}

void launch_graph(cudaGraphExec_t executable, cudaStream_t stream) {
  forbid_in_capture("cudaGraphLaunch", cudaErrorStreamCaptureUnsupported);
  require_stream(stream);
  ++counters().graph_launches;
  stream->queue.emplace_back([graph = executable->graph] {
    for (const auto& node : graph->nodes) node->work();
  });
}

void destroy_graph(cudaGraph_t graph) { delete graph; }
void destroy_executable(cudaGraphExec_t executable) { delete executable; }

void create_event(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0};
}

void destroy_event(cudaEvent_t event) { delete event; }

bool is_capturing(cudaStream_t stream) {
  return capture != nullptr && (capture->stream == stream || capture->forks.contains(stream));
}

void tell_capture(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = is_capturing(stream) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
}

void tell_capture_ends(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* /*id*/,
                       cudaGraph_t* /*graph*/, const cudaGraphNode_t** nodes,
                       const cudaGraphEdgeData** /*edges*/, size_t* count) {
  tell_capture(stream, status);
  if (!is_capturing(stream)) return;
  *nodes = capture->ends.data();
  *count = capture->ends.size();
}

void set_capture_ends(cudaStream_t stream, cudaGraphNode_t* nodes, const cudaGraphEdgeData* /*edges*/,
                      size_t count, unsigned flags) {
  require(is_capturing(stream), cudaErrorIllegalState, "no capture is under way");
  require(flags == cudaStreamSetCaptureDependencies && std::set(nodes, nodes + count).size() == count,
          cudaErrorInvalidValue, "the flags are unknown, or a dependency is repeated");
  capture->ends.assign(nodes, nodes + count);
}

void record_event_with(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  require_stream(stream);
  const bool is_external = flags == cudaEventRecordExternal;
  require(!is_external || is_capturing(stream), cudaErrorIllegalState, "an external event needs a capture");
  event->stream = stream;
  event->is_captured = is_capturing(stream) && !is_external;
  if (event->is_captured) return;
  event->time = is_external ? event->time_in_graphs : std::make_shared<std::optional<int64_t>>();
  auto stamp = [time = event->time] { *time = clock_milliseconds; };
  if (is_external) {
    capture->add(std::move(stamp));
  } else {
    stream->queue.emplace_back(std::move(stamp));
  }
}

void record_event(cudaEvent_t event, cudaStream_t stream) {
  record_event_with(event, stream, cudaEventRecordDefault);
}

/// A graph runs its work in the order of the calls, which every edge agrees with.
void make_stream_wait(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  require_stream(stream);
  if (capture != nullptr && event->is_captured) {
    if (stream != capture->stream) capture->forks.try_emplace(stream, false);
    if (stream == capture->stream && event->stream != stream) capture->forks[event->stream] = false;
    return;
  }
  require(!is_capturing(stream) && !event->is_captured, cudaErrorStreamCaptureIsolation,
          "a wait crosses the edge of a capture");
  stream->queue.emplace_back([time = event->time, other = event->stream] {
    while (time && !*time) run_next(other);
  });
}

void wait_for_event(cudaEvent_t event) {
  forbid_in_capture("cudaEventSynchronize", cudaErrorStreamCaptureUnsupported);
  require(!event->is_captured, cudaErrorCapturedEvent, "the event is an edge of a graph");
  if (!event->time || *event->time) return;
  while (!*event->time) run_next(event->stream);
  report_fault(event->stream);
}

void time_between(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  require(!start->is_captured && !end->is_captured, cudaErrorCapturedEvent, "an event is an edge of a graph");
  require(start->timed && end->timed && start->time && end->time, cudaErrorInvalidResourceHandle,
          "an event was not recorded, or has no timing");
  require(*start->time && *end->time, cudaErrorNotReady, "the stream has not reached an event");
  *milliseconds = static_cast<float>(**end->time - **start->time);
}

/// By kernel, where it is more than the 48 KiB that any may have.
std::map<const void*, size_t> allowed_shared_bytes;

void set_kernel_attribute(const void* function, cudaFuncAttribute name, int value) {
  require(name == cudaFuncAttributeMaxDynamicSharedMemorySize &&
              static_cast<size_t>(value) <= machine().shared_bytes,
          cudaErrorInvalidValue, "the attribute is unknown, or more than the GPU has");
  allowed_shared_bytes[function] = value;
}

void launch_kernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                   cudaStream_t stream) {
  const auto& program = *static_cast<const shim::Program*>(function);
  const bool is_flat = grid.y == 1 && grid.z == 1 && block.y == 1 && block.z == 1;
  require(shared_bytes <= std::max<size_t>(48 << 10, allowed_shared_bytes[function]), cudaErrorInvalidValue,
          "the kernel has not been allowed so much shared memory");
  if (!is_flat || grid.x == 0 || grid.x > 0x7fffffff || block.x == 0 ||
      block.x > std::min(program.max_threads, shim::max_block_threads)) {
    throw Refusal{cudaErrorInvalidConfiguration,
                  fmt::format("{} cannot have {} blocks of {} threads", program.name, grid.x, block.x)};
  }
  std::vector<std::max_align_t> frozen(ceil_div(program.argument_bytes, sizeof(std::max_align_t)));
  std::memcpy(frozen.data(), arguments[0], program.argument_bytes);
  submit(stream, cudaErrorInvalidResourceHandle, [=, &program, frozen = std::move(frozen)] {
    // From the environment, since the test is of a whole process.
    static const char* const faulty = std::getenv("PLUMB_DOUBLE_FAULTY_KERNEL");
    if (faulty != nullptr && std::string_view(program.name).starts_with(faulty))
      has_met_illegal_address = true;
    if (const char* fault = shim::run_grid(program, grid.x, block.x, shared_bytes, frozen.data()))
      throw Refusal{cudaErrorLaunchFailure, fmt::format("in {}, {}", program.name, fault)};
  });
}

}  // namespace

void submit(cudaStream_t stream, int status_if_refused, std::function<void()> work) {
  require_stream(stream, status_if_refused);
  auto timed = [work = std::move(work)] {
    ++clock_milliseconds;
    work();
  };
  if (capture == nullptr) {
    ++counters().launches;
    stream->queue.emplace_back(std::move(timed));
    return;
  }
  // CUDA would run it once, now, and leave it out of the graph.
  if (!is_capturing(stream)) forbid_in_capture("work on another stream", status_if_refused);
  if (stream != capture->stream) capture->forks[stream] = true;
  require(capture->spoiler.empty(), status_if_refused, capture->spoiler);
  capture->add(std::move(timed));
}

void forbid_in_capture(std::string_view what, int status) {
  if (capture == nullptr) return;
  capture->spoiler = fmt::format("{} is not permitted while a stream is capturing", what);
  throw Refusal{status, capture->spoiler};
}

void finish_all_streams() {
  for (cudaStream_t stream : streams()) finish(stream);
}

void add_streams(cuda::Runtime& table) {
  implement<create_stream>(table.cudaStreamCreateWithFlags);
  implement<destroy_stream>(table.cudaStreamDestroy);
  implement<synchronize>(table.cudaStreamSynchronize);
  implement<begin_capture>(table.cudaStreamBeginCapture);
  implement<end_capture>(table.cudaStreamEndCapture);
  implement<instantiate>(table.cudaGraphInstantiateWithFlags);
  implement<launch_graph>(table.cudaGraphLaunch);
  implement<destroy_graph>(table.cudaGraphDestroy);
  implement<destroy_executable>(table.cudaGraphExecDestroy);
  implement<create_event>(table.cudaEventCreateWithFlags);
  implement<destroy_event>(table.cudaEventDestroy);
  implement<record_event>(table.cudaEventRecord);
  implement<record_event_with>(table.cudaEventRecordWithFlags);
  implement<make_stream_wait>(table.cudaStreamWaitEvent);
  implement<tell_capture>(table.cudaStreamIsCapturing);
  implement<synchronize>(table.cudaStreamQuery);
  implement<wait_for_event>(table.cudaEventSynchronize);
  implement<time_between>(table.cudaEventElapsedTime);
  implement<set_kernel_attribute>(table.cudaFuncSetAttribute);
  implement<launch_kernel>(table.cudaLaunchKernel);
  implement<tell_capture_ends>(table.cudaStreamGetCaptureInfo);
  implement<set_capture_ends>(table.cudaStreamUpdateCaptureDependencies);
}

}  // namespace plumb::test::gpu
