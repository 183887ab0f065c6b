#include <algorithm>
#include <cmath>
#include <fmt/core.h>

#include "cli/text.h"
#include "commands.h"
#include "measure/profile.h"
#include "model/frozen_parts.h"
#include "model/memory_budget.h"
#include "plumb/bench/profile.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_batches.h"
#include "records.h"

namespace plumb::cli {
namespace {

BenchRecord measure(const std::shared_ptr<Device>& device, const Workload& workload,
                    const BenchOptions& options, Precision precision) {
  const MemoryBudget budget(*device, workload, precision, MemoryUse::synthetic(workload));
  TrainingStep training =
      training_step(device, workload, build_model(workload, /*seed=*/0), endless_run, precision);
  budget.check(training);
  const std::unique_ptr<Batches> batches = synthetic_batches(workload, /*seed=*/0, device);
  const auto inputs = step_inputs(batches->get(0, 0));
  int64_t taken = 0;
  const auto enqueue_step = [&] { training(batches->get(0, taken++ % batches->count())); };
  const auto skipped_steps = [&] { return training.optimizer().loss_scale().skipped_steps; };

  BenchRecord record{.workload = workload.name,
                     .batch_size = workload.batch,
                     .flops = training.plan(inputs).graph.flops(),
                     .time = time_steps(*device, enqueue_step,
                                        {.seconds = options.seconds, .skipped_steps = skipped_steps})};
  if (options.profile) record.kernels = profile_kernels(training, inputs);
  return record;
}

void print_times(const std::vector<BenchRecord>& records) {
  std::vector<Row> rows{{"workload", "batch", "step ms", "low", "high", "samples/s", "GFLOP/s"}};
  for (const BenchRecord& record : records) {
    rows.push_back({record.workload, std::to_string(record.batch_size), milliseconds(record.time.median),
                    milliseconds(record.time.low), milliseconds(record.time.high),
                    with_commas(std::llround(record.samples_per_second())),
                    gigaflops(record.flops, record.time.median)});
  }
  print_table("lrrrrrr", rows);
  for (const BenchRecord& record : records) {
    if (record.time.skipped_steps == 0) continue;
    fmt::print("{}: loss scaling skipped {} of the timed steps, which took time but do not count\n",
               record.workload, record.time.skipped_steps);
  }
}

}  // namespace

void bench(const BenchOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = shared.open_device();
  // All are read first, so that a slip in the last name does not cost the time of the others.
  std::vector<Workload> workloads;
  workloads.reserve(options.workloads.size());
  for (const std::string& name : options.workloads) {
    const Workload& workload = workloads.emplace_back(shared.workload(name));
    require_room_for(*device, workload, shared.precision, MemoryUse::synthetic(workload));
    check_freeze(device, workload, shared);
  }

  std::vector<BenchRecord> records;
  for (const Workload& workload : workloads) {
    fmt::print(stderr, "timing {}\n", workload.name);
    records.push_back(measure(device, workload, options, shared.precision));
  }
  if (options.json) {
    fmt::print("{}", to_json(records, Setting::of(shared, *device)));
    return;
  }
  if (options.profile) std::ranges::for_each(records, print_profile);
  fmt::print("{}\n", device->description_in(shared.precision));
  print_times(records);
}

}  // namespace plumb::cli
