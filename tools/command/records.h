#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/shared_options.h"
#include "plumb/bench/timing.h"
#include "plumb/distributed/data_parallel.h"
#include "train/history.h"

// What the commands measure, and its files. docs/runs.md and docs/command.md list the keys.

namespace plumb::cli {

/// What a command ran on.
struct Setting {
  static Setting of(const SharedOptions& shared, const Device& device);

  std::string device;
  std::string kernels;
  std::string precision;
  bool emulated = false;
  int threads = 0;
};

struct TrainingRecord {
  void add_training(double elapsed);

  Setting setting;
  /// With its schedule laid out for the run.
  Workload workload;
  std::string data;
  int64_t batch_size = 0;
  uint64_t seed = 0;
  /// For a series: the test error of repeating its last value.
  std::optional<double> last_value_rmse{};
  /// Null without a launcher.
  const DataParallel* ranks = nullptr;

  /// With evaluation and without it.
  double seconds = 0;
  double train_seconds = 0;
  /// Of `train_seconds`, those of the latest epoch.
  double epoch_seconds = 0;
  History history{};

  // These are known once the run has finished.

  int64_t samples = 0;
  bool stopped_early = false;
  /// The epoch whose weights are saved.
  EpochRecord kept{};
};

struct BenchRecord {
  std::string workload;
  int64_t batch_size = 0;
  double flops = 0;
  StepTime time;
  std::vector<KernelTime> kernels{};

  double samples_per_second() const { return static_cast<double>(batch_size) / time.median; }
};

std::string to_json(const std::vector<BenchRecord>& records, const Setting& setting);
/// Of a run that has finished.
std::string to_json(const TrainingRecord& record);
/// With a column for each figure that some epoch has.
std::string to_csv(const History& history);

/// The setting, times and history, as a checkpoint holds them.
std::string figures_to_save(const TrainingRecord& record);
/// Throws InputError if the text is damaged.
void restore_figures(TrainingRecord& record, const std::string& saved);

}  // namespace plumb::cli
