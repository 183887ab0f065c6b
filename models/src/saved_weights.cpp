#include "plumb/models/saved_weights.h"

#include <fmt/core.h>

#include "plumb/optim/checkpoint.h"

namespace plumb {

SavedWeights SavedWeights::read(const std::filesystem::path& path) {
  TensorFile file = read_weights(path);
  try {
    SavedWeights saved{path, std::move(file.tensors), Encoding::from_metadata(file.metadata),
                       Adaptation::from_metadata(file.metadata)};
    // Weights from elsewhere owe nothing to Plumb's earlier rules.
    if (!file.metadata.contains("plumb_format_version") && !file.metadata.contains(run_key))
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

bool SavedWeights::has_other_head(const Workload& workload, const Data& data) const {
  const std::optional<int64_t> saved = outputs(workload);
  if (!saved) return false;
  const std::vector<std::string>& before = encoding.classes;
  const std::vector<std::string>& now = data.encoding.classes;
  return *saved != summarize(workload).layers.back().output[-1] ||
         (!before.empty() && !now.empty() && before != now);
}

Adaptation SavedWeights::adaptation_for(const Workload& written, const Data& data) const {
  const Adaptation wanted = Adaptation::between(written, data);
  Adaptation given = adaptation;
  given.input = wanted.input;
  // Weights from elsewhere say nothing of their shape, and may have been made for the data's.
  if (!given.outputs && wanted.outputs == outputs(written)) given.outputs = wanted.outputs;
  return given;
}

void SavedWeights::load_into(const Module& model, const LoadOptions& options) const {
  try {
    model.load_state_dict(tensors, options);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}{}", path.string(), error.what(), built_in_hint()));
  }
}

}  // namespace plumb
