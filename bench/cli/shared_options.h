#pragma once

#include <optional>
#include <string>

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

  /// Throws InputError for a device or kind of kernels that is unknown or not in this build.
  std::shared_ptr<Device> open_device(bool graphs = true) const;
  /// With `batch_size` in place of its own.
  Workload workload(const std::string& name_or_path) const;
};

}  // namespace plumb::cli
