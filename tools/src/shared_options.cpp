#include "shared_options.h"

#include <algorithm>
#include <fmt/format.h>

#include "devices.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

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

std::shared_ptr<Device> SharedOptions::open_device(bool graphs) const {
  check_precision(precision);
  return open_named_device(device, {.kernels = kernels_named(kernels), .threads = threads}, graphs);
}

Workload SharedOptions::workload(const std::string& name_or_path) const {
  Workload loaded = load_workload(name_or_path);
  loaded.batch = batch_size.value_or(loaded.batch);
  return loaded;
}

}  // namespace plumb::cli
