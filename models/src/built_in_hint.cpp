#include <algorithm>
#include <fmt/format.h>
#include <map>

#include "plumb/models/catalogue.h"
#include "plumb/models/saved_weights.h"

namespace plumb {
namespace {

enum class Fit : uint8_t { none, all_but_head, whole };

/// The values that are saved under each layer's name, without the counters, which a file may leave out.
std::map<std::string, int64_t> values_by_layer(const TensorMap& tensors) {
  std::map<std::string, int64_t> values;
  for (const auto& [name, tensor] : tensors) {
    if (!name.ends_with(".num_batches_tracked"))
      values[name.substr(0, name.rfind('.'))] += tensor.shape().count();
  }
  return values;
}

bool holds_layer(const TensorMap& tensors, int64_t values, const LayerSummary& layer) {
  // A batch norm has a running statistic for each parameter.
  if (values != layer.parameters * (layer.type == spec::BatchNorm::type ? 2 : 1)) return false;
  const bool is_linear = layer.type == spec::Linear::type;
  if (!is_linear && layer.type != spec::Conv2d::type) return true;
  // Other frameworks save as many values, transposed.
  const auto weight = tensors.find(layer.name + ".weight");
  return weight != tensors.end() && weight->second.shape().rank() > 1 &&
         weight->second.shape()[0] == layer.output[is_linear ? -1 : 0];
}

Fit fit_of(const TensorMap& tensors, const Workload& workload) {
  std::map<std::string, int64_t> left = values_by_layer(tensors);
  Fit fit = Fit::whole;
  for (const LayerSummary& layer : summarize(workload).layers) {
    if (layer.parameters == 0) continue;
    if (!holds_layer(tensors, left[layer.name], layer)) {
      if (layer.name != head_name(workload)) return Fit::none;
      fit = Fit::all_but_head;
    }
    left.erase(layer.name);
  }
  for (const std::string& part : workload.ignored_weights)
    std::erase_if(left, [&](const auto& layer) { return (layer.first + '.').starts_with(part + '.'); });
  return left.empty() ? fit : Fit::none;
}

}  // namespace

std::string SavedWeights::built_in_hint() const {
  std::vector<std::string> names;
  for (const CatalogueEntry& entry : catalogue()) {
    Workload workload;
    try {
      workload = adaptation.apply_to(entry.workload);
    } catch (const InputError&) {
      // They were fitted to data that this model cannot take.
      continue;
    }
    if (const Fit fit = fit_of(tensors, workload); fit != Fit::none)
      names.push_back(workload.name + (fit == Fit::whole ? "" : ", apart from its last layer"));
  }
  return names.empty() ? "" : fmt::format("; they fit the built-in {}", fmt::join(names, " and "));
}

}  // namespace plumb
