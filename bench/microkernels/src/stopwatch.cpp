#include "stopwatch.h"

#include <algorithm>
#include <benchmark/benchmark.h>
#include <fstream>
#include <thread>
#include <unistd.h>

#include "kernel_sources.h"
#include "plumb/bench/timing.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/movement.h"

namespace plumb::race {
namespace {

/// Of the sweep's three arrays together.
int64_t sweep_bytes(const Device& device) {
  constexpr int64_t least = int64_t{192} << 20;
  constexpr int64_t most = int64_t{3} << 30;
  // Many times the last cache of any GPU.
  if (!is_host(device)) return most / 2;
  const benchmark::CPUInfo& processor = benchmark::CPUInfo::Get();
  int64_t cached = 0;
  for (const benchmark::CPUInfo::CacheInfo& cache : processor.caches)
    cached += int64_t{cache.size} * std::max(1, processor.num_cpus / std::max(1, cache.num_sharing));
  return std::clamp(6 * cached, least, most);
}

Launch launch_on(const Device& device, const Node& node, Operands operands) {
  return {node, device.candidates(node).at(0), std::move(operands)};
}

Node sum_of_two(const Device& device) {
  const Value array{{{sweep_bytes(device) / 3 / int64_t{sizeof(float)}}, DType::float32}};
  return {ops::Elementwise{"add"}, {array, array}, {array}};
}

bool another_thread_runs() {
  const std::string self = std::to_string(gettid());
  std::error_code no_proc;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", no_proc)) {
    std::string status;
    std::getline(std::ifstream(task.path() / "stat"), status);
    // The state follows the thread's name, which is in brackets.
    const size_t name_end = status.rfind(')');
    if (task.path().filename() != self && name_end != std::string::npos &&
        status.compare(name_end, 3, ") R") == 0)
      return true;
  }
  return false;
}

/// A GPU's first replay is eager, and its second makes the graph.
Device::Replay ready_replay(Device& device, const Launch& launch, int64_t copies) {
  Device::Replay replay = device.record(std::vector(copies, launch));
  for (int count = 0; count < 2 && !is_host(device); ++count) replay();
  device.synchronize();
  return replay;
}

class LastRun final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    seconds = runs.at(0).real_accumulated_time / static_cast<double>(runs[0].iterations);
  }

  double seconds = 0;
};

/// Google Benchmark would repeat one kernel before it began the next. Registering each repetition by itself
/// lets them take turns.
double run_registered() {
  LastRun run;
  benchmark::RunSpecifiedBenchmarks(&run, "all");
  benchmark::ClearRegisteredBenchmarks();
  return run.seconds;
}

}  // namespace

MemorySweep::MemorySweep(Device& device)
    : device_(device), launch_(launch_on(device, sum_of_two(device), {})) {
  const Value& array = launch_.node.outputs[0];
  for (int index = 0; index < 3; ++index) {
    void* address = arrays_.emplace_back(device.memory()->allocate(array.bytes())).get();
    // Pages that were never written would all be the same page of zeros.
    device.record({launch_on(device, {ops::Fill{array, 1}, {}, {array}}, {{}, {address}})})();
    (index < 2 ? launch_.operands.inputs : launch_.operands.outputs).push_back(address);
  }
  replay_ = ready_replay(device, launch_, 1);
}

void MemorySweep::evict_caches() const {
  replay_();
  device_.synchronize();
}

void wait_for_idle_threads() {
  constexpr double patience = 10;
  for (const double start = steady_seconds(); another_thread_runs();) {
    if (steady_seconds() - start > patience) {
      throw Error(
          "a library's threads spin without end, and would slow the others; unset OMP_WAIT_POLICY and "
          "GOMP_SPINCOUNT");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

double time_warm(Device& device, const Launch& launch, double least_seconds) {
  // A short kernel is replayed in batches, as in a step, to drown the cost of starting and of waiting.
  constexpr int64_t largest_batch = 32;
  const auto measure = [&](benchmark::State& state) {
    const auto batch = std::min(static_cast<int64_t>(state.max_iterations), largest_batch);
    const Device::Replay replay = ready_replay(device, launch, batch);
    while (state.KeepRunningBatch(batch)) {
      replay();
      device.synchronize();
    }
  };
  wait_for_idle_threads();
  benchmark::RegisterBenchmark("warm", measure)->UseRealTime()->MinTime(least_seconds)->Repetitions(1);
  return run_registered();
}

double time_cold(Device& device, const Launch& launch, const MemorySweep& sweep) {
  const Device::Replay replay = ready_replay(device, launch, 1);
  const auto measure = [&](benchmark::State& state) {
    sweep.evict_caches();
    wait_for_idle_threads();
    while (state.KeepRunning()) {
      // The library's own timer makes system calls, which would count in a single short run.
      const double start = steady_seconds();
      replay();
      device.synchronize();
      state.SetIterationTime(steady_seconds() - start);
    }
  };
  benchmark::RegisterBenchmark("cold", measure)->UseManualTime()->Iterations(1)->Repetitions(1);
  return run_registered();
}

}  // namespace plumb::race
