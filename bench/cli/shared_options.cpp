#include "cli/shared_options.h"

#include <fmt/format.h>

#include "cli/devices.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

Kernels kernels_named(const std::string& name) {
  if (name == "tuned") return Kernels::tuned;
  if (name == "library") return Kernels::library;
  throw InputError(fmt::format("--kernels: unknown kernels '{}'; use tuned or library", name));
}

}  // namespace

Precision precision_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Precision precision : all_precisions) {
    if (name == names.emplace_back(name_of(precision))) return precision;
  }
  throw InputError(
      fmt::format("--precision: unknown precision '{}'; use one of {}", name, fmt::join(names, ", ")));
}

std::shared_ptr<Device> SharedOptions::open_device(bool graphs) const {
  return open_named_device(device, {.kernels = kernels_named(kernels), .threads = threads}, graphs);
}

Workload SharedOptions::workload(const std::string& name_or_path) const {
  Workload loaded = load_workload(name_or_path);
  loaded.batch = batch_size.value_or(loaded.batch);
  return loaded;
}

}  // namespace plumb::cli
