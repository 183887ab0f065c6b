#include "cli/shared_options.h"

#include <fmt/format.h>
#include <set>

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
  std::visit(
      [&](auto& optimizer) {
        optimizer.lr = lr.value_or(optimizer.lr);
        optimizer.weight_decay = weight_decay.value_or(optimizer.weight_decay);
      },
      loaded.optimizer);
  for (NamedGroup& group : loaded.parameter_groups) {
    if (weight_decay && group.weight_decay.value_or(0) != 0) group.weight_decay = weight_decay;
  }
  if (!freeze.empty()) {
    // In order, so that a run resumes however they are typed.
    std::set<std::string> parts(freeze.begin(), freeze.end());
    if (parts.contains("")) throw InputError("--freeze has an empty name; give a part of the model");
    parts.insert(loaded.freeze.begin(), loaded.freeze.end());
    loaded.freeze.assign(parts.begin(), parts.end());
  }
  return loaded;
}

}  // namespace plumb::cli
