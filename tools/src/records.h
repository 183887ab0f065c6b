#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plumb/bench/timing.h"
#include "plumb/optim/fit.h"
#include "shared_options.h"

// What the commands measure, and its JSON. docs/command.md lists the keys.

namespace plumb::cli {

struct EpochRecord {
  Progress progress;
  /// Of this epoch's training alone.
  double train_seconds = 0;
  std::optional<Evaluation> test;
};

struct TrainingRecord {
  std::string workload;
  std::string data;
  int64_t batch_size = 0;
  uint64_t seed = 0;
  /// With evaluation and without it.
  double seconds = 0;
  double train_seconds = 0;
  /// Never empty.
  std::vector<EpochRecord> epochs{};
};

struct BenchRecord {
  std::string workload;
  int64_t batch_size = 0;
  double flops = 0;
  StepTime time;
  std::vector<KernelTime> kernels{};

  double samples_per_second() const { return static_cast<double>(batch_size) / time.median; }
};

std::string to_json(const TrainingRecord& record, const SharedOptions& shared, const Device& device);
std::string to_json(const std::vector<BenchRecord>& records, const SharedOptions& shared,
                    const Device& device);

}  // namespace plumb::cli
