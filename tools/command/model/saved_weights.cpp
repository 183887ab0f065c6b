#include "model/saved_weights.h"

#include <fmt/core.h>

#include "model/memory_budget.h"
#include "plumb/optim/checkpoint.h"
#include "train/run_identity.h"

namespace plumb::cli {

SavedWeights SavedWeights::read(const std::filesystem::path& path) {
  require_room_for(path);
  TensorFile file = read_weights(path);
  try {
    SavedWeights saved{path, std::move(file.tensors), Encoding::from_metadata(file.metadata),
                       Adaptation::from_metadata(file.metadata)};
    // Weights from elsewhere owe nothing to Plumb's earlier rules.
    if (!file.metadata.contains("plumb_format_version") && !file.metadata.contains(RunIdentity::key))
      saved.encoding.version = Encoding::newest_version;
    return saved;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

Metadata SavedWeights::metadata_for(const Encoding& encoding, const Adaptation& adaptation) {
  Metadata metadata = encoding.to_metadata();
  metadata.merge(adaptation.to_metadata());
  return metadata;
}

std::optional<int64_t> SavedWeights::outputs(const Workload& workload) const {
  const std::optional<std::string> head = head_name(workload);
  const auto weight = head ? tensors.find(*head + ".weight") : tensors.end();
  if (weight == tensors.end() || weight->second.shape().rank() != 2) return std::nullopt;
  return weight->second.shape()[0];
}

void SavedWeights::load_into(const Module& model, const LoadOptions& options) const {
  try {
    model.load_state_dict(tensors, options);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace plumb::cli
