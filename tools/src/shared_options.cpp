#include "shared_options.h"

#include <algorithm>
#include <fmt/format.h>

#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

void check_device(const std::string& device) {
  if (device == "cpu") return;
  if (device == "cuda" || device.starts_with("cuda:")) {
    throw InputError(fmt::format("--device {}: this build has no CUDA back end; use --device cpu", device));
  }
  throw InputError(fmt::format("--device: unknown device '{}'; use cpu", device));
}

void check_precision(const std::string& precision) {
  if (precision == "fp32") return;
  constexpr std::array others{"tf32", "mixed-bf16", "mixed-fp16", "bf16", "fp16"};
  if (std::ranges::find(others, precision) != others.end()) {
    throw InputError(
        fmt::format("--precision {}: this build does not have it; use --precision fp32", precision));
  }
  throw InputError(fmt::format("--precision: unknown precision '{}'; use fp32", precision));
}

Kernels kernels_named(const std::string& name) {
  if (name == "tuned") return Kernels::tuned;
  if (name == "library") return Kernels::library;
  throw InputError(fmt::format("--kernels: unknown kernels '{}'; use tuned or library", name));
}

}  // namespace

std::shared_ptr<Device> SharedOptions::open_device() const {
  check_device(device);
  check_precision(precision);
  return cpu_device({.kernels = kernels_named(kernels), .threads = threads});
}

Workload SharedOptions::workload(const std::string& name_or_path) const {
  Workload loaded = load_workload(name_or_path);
  loaded.batch = batch_size.value_or(loaded.batch);
  return loaded;
}

}  // namespace plumb::cli
