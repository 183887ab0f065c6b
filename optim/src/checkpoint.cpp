#include "plumb/optim/checkpoint.h"

#include <fmt/core.h>
#include <limits>
#include <nlohmann/json.hpp>

#include "divergence.h"

namespace plumb {
namespace {

using Json = nlohmann::json;

constexpr int format_version = 3;
constexpr const char* header_key = "plumb_checkpoint";
constexpr std::string_view extra_prefix = "extra.";

Json json_of(const Progress& progress) {
  return {{"step", progress.step},
          {"total_steps", progress.total_steps},
          {"epoch", progress.epoch},
          {"epoch_ended", progress.epoch_ended},
          {"loss", progress.loss},
          {"samples", progress.samples},
          {"skipped_steps", progress.skipped_steps},
          {"epoch_samples", progress.epoch_samples}};
}

Progress progress_from(const Json& saved) {
  // There is no mean while every step of the epoch has been skipped.
  const Json& loss = saved.at("loss");
  return {.step = saved.at("step"),
          .total_steps = saved.at("total_steps"),
          .epoch = saved.at("epoch"),
          .epoch_ended = saved.at("epoch_ended"),
          .loss = loss.is_null() ? std::numeric_limits<double>::quiet_NaN() : loss.get<double>(),
          .samples = saved.at("samples"),
          .skipped_steps = saved.at("skipped_steps"),
          .epoch_samples = saved.at("epoch_samples")};
}

template <class Map>
void add_extras(Map& all, const Map& extras) {
  for (const auto& [name, value] : extras) all.emplace(std::string(extra_prefix) + name, value);
}

/// Removes the entries whose names have the prefix, and returns them without it.
template <class Map>
Map take(Map& all, std::string_view prefix) {
  Map taken;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix)) taken.emplace(name.substr(prefix.size()), value);
  }
  std::erase_if(all, [&](const auto& entry) { return entry.first.starts_with(prefix); });
  return taken;
}

Checkpoint checkpoint_in(TensorFile file, const std::filesystem::path& path) {
  const auto refusal = [&](std::string_view cause) {
    return InputError(fmt::format("{}: {}", path.string(), cause));
  };
  if (!file.metadata.contains(header_key))
    throw refusal("it holds tensors, but is not the checkpoint of a run");
  try {
    const Json header = Json::parse(file.metadata.at(header_key));
    if (const int version = header.at("format_version"); version < 1 || version > format_version) {
      throw refusal(
          fmt::format("it is a checkpoint of version {}, and this build reads 1 to {}; "
                      "use the Plumb that wrote it",
                      version, format_version));
    }
    TensorFile extra{take(file.tensors, extra_prefix), take(file.metadata, extra_prefix)};
    return {std::move(file.tensors), progress_from(header.at("progress")), header.at("device"),
            header.at("kernels"), std::move(extra)};
  } catch (const Json::exception&) {
    throw refusal(fmt::format("its {} is damaged", header_key));
  }
}

/// safetensors.torch.save_model keeps one name of a tied weight, and notes each other as `other: kept`.
void restore_tied_names(TensorFile& file) {
  if (file.metadata.contains("plumb_format_version")) return;
  TensorMap others;
  for (const auto& [other, kept] : file.metadata) {
    if (file.tensors.contains(kept)) others.emplace(other, file.tensors.at(kept));
  }
  file.tensors.merge(others);
}

TensorFile weights_in(TensorFile file, const std::filesystem::path& path) {
  restore_tied_names(file);
  if (!file.metadata.contains(header_key)) return file;
  Checkpoint checkpoint = checkpoint_in(std::move(file), path);
  return {take(checkpoint.state, "model."), std::move(checkpoint.extra.metadata)};
}

}  // namespace

Checkpoint Checkpoint::of(const TrainingStep& step, const Progress& progress) {
  return {step.state(), progress, step.device().description(), kernel_choices(step.device())};
}

void Checkpoint::restore(TrainingStep& step) const {
  step.load_state(state);
  if (step.device().description() == device) prefer_kernels(step.device(), kernels);
}

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  require_finite(checkpoint.state, checkpoint.progress.step);
  const Json header = {{"format_version", format_version},
                       {"progress", json_of(checkpoint.progress)},
                       {"device", checkpoint.device},
                       {"kernels", checkpoint.kernels}};
  TensorFile file{checkpoint.state,
                  {{header_key, header.dump(-1, ' ', false, Json::error_handler_t::replace)}}};
  add_extras(file.tensors, checkpoint.extra.tensors);
  add_extras(file.metadata, checkpoint.extra.metadata);
  write_tensor_file(path, file);
}

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  return checkpoint_in(read_tensor_file(path), path);
}

TensorFile read_weights(const std::filesystem::path& path) {
  if (std::error_code unreadable; std::filesystem::is_directory(path, unreadable)) {
    throw InputError(fmt::format("{} is a folder; give a file of weights, such as {}", path.string(),
                                 (path / "model.safetensors").string()));
  }
  return weights_in(read_tensor_file(path), path);
}

Metadata read_weights_metadata(const std::filesystem::path& path) {
  return weights_in({.metadata = read_tensor_file_metadata(path)}, path).metadata;
}

}  // namespace plumb
