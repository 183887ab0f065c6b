#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plumb/kernels/devices.h"
#include "plumb/models/workload.h"

namespace plumb::cli {

/// The run's length, for a schedule's sake, in commands whose results do not depend on the learning rate.
constexpr int64_t endless_run = 1'000'000'000;

/// Throws InputError for an unknown name.
Precision precision_named(const std::string& name);

/// The options that every computing command takes.
struct SharedOptions {
  std::optional<std::string> device;
  Precision precision = Precision::fp32;
  std::string kernels = "tuned";
  int threads = available_threads();
  /// Whether --threads was given.
  bool has_threads = false;
  std::optional<int64_t> batch_size;
  /// Only where a command trains.
  std::optional<double> lr, weight_decay;
  std::vector<std::string> freeze;

  /// Throws InputError for a device or kind of kernels that is unknown or not in this build.
  std::shared_ptr<Device> open_device(bool graphs = true) const;
  /// With the batch size, rate and decay in place of its own, and those parts frozen too.
  Workload workload(const std::string& name_or_path) const;
};

}  // namespace plumb::cli
