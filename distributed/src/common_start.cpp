#include "common_start.h"

#include <fmt/core.h>

#include "plumb/kernels/devices.h"

namespace plumb {
namespace {

bool is_the_optimizers(const std::string& name) { return name.starts_with("optimizer."); }

void require_alike(const Team& team, const TrainingStep& step, const ParallelOptions& options) {
  team.require_same("the kind of device", step.device().memory() == host_memory() ? "a CPU" : "a GPU");
  team.require_same("the precision", std::string(name_of(step.precision())));
  team.require_same("the balance", options.balance == Balance::equal ? "equal" : "adaptive");
  team.require_same("batch norm's statistics",
                    options.batch_norm == NormStatistics::local ? "local" : "shared");
  std::string tensors;
  for (const auto& [name, tensor] : step.state()) {
    if (!is_the_optimizers(name)) tensors += fmt::format("{} {}; ", name, tensor.type().text());
  }
  team.require_same("the tensors of the model", tensors);
}

/// Rank 0 says which tensors there are, since an optimiser that has been used or resumed may have more.
void spread_state(const Team& team, TrainingStep& step) {
  const TensorMap own = step.state();
  const size_t count = team.gather(own.size())[0];
  TensorMap leaders;
  auto next = own.begin();
  for (size_t sent = 0; sent < count; ++sent) {
    const auto [own_name, tensor] = team.leads() ? *next++ : TensorMap::value_type();
    const std::string name = team.broadcast(own_name);
    const TensorType type = team.gather(tensor.type())[0];
    const Tensor values = team.leads() ? tensor.clone() : Tensor::empty(type);
    team.broadcast({static_cast<std::byte*>(values.storage()->data()), type.bytes()});
    if (team.leads()) continue;
    leaders[name] = is_the_optimizers(name) ? values : own.at(name);
    leaders[name].copy_from(values);
  }
  if (!team.leads()) step.load_state(leaders);
}

/// Those of a resumed run, which only rank 0 has read.
void spread_kernel_choices(const Team& team, Device& device) {
  const KernelChoices own = kernel_choices(device);
  const size_t count = team.gather(own.size())[0];
  KernelChoices leaders;
  for (auto choice = own.begin(); leaders.size() < count;) {
    const auto [node, kernel] = team.leads() ? *choice++ : KernelChoices::value_type();
    const std::string key = team.broadcast(node);
    leaders[key] = team.broadcast(kernel);
  }
  const bool is_alike = team.broadcast(device.description()) == device.description();
  if (is_alike && !team.leads()) prefer_kernels(device, leaders);
}

}  // namespace

void make_common_start(const Team& team, TrainingStep& step, const ParallelOptions& options) {
  require_alike(team, step, options);
  spread_state(team, step);
  spread_kernel_choices(team, step.device());
}

}  // namespace plumb
