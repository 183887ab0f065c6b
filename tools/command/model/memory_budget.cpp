#include "model/memory_budget.h"

#include <algorithm>
#include <fmt/core.h>

#include "cli/text.h"
#include "plumb/kernels/devices.h"

namespace plumb::cli {
namespace {

/// Plans as a GPU would, but without its kernels: to choose one it must run them, at their real size.
class WithoutKernels final : public Target {
 public:
  explicit WithoutKernels(const Target& target) : target_(target) {}

  std::string description() const override { return target_.description(); }
  bool fuses(const Node& node) const override { return target_.fuses(node); }
  std::vector<Kernel> candidates(const Node& /*node*/) const override { return {Kernel{}}; }

 private:
  const Target& target_;
};

int moments_of(const auto& adam) { return adam.amsgrad ? 3 : 2; }
int moments_of(const SgdOptions& sgd) { return sgd.momentum != 0 ? 1 : 0; }
int moments_of(const RmsPropOptions& rmsprop) {
  return 1 + (rmsprop.momentum != 0 ? 1 : 0) + (rmsprop.centered ? 1 : 0);
}

/// In floating point, since an absurd batch would overflow.
double bytes_of(int64_t values, DType dtype) {
  return static_cast<double>(values) * static_cast<double>(size_of(dtype));
}

}  // namespace

MemoryBudget::MemoryBudget(const Device& device, const Workload& workload, Precision precision,
                           const MemoryUse& use)
    : device_(device),
      name_(workload.name),
      summary_(summarize(workload)),
      precision_(precision),
      use_(use),
      free_on_host_(free_host_bytes() / use.ranks),
      free_on_gpu_(free_gpu_bytes(device)) {
  // No plan can need less than this.
  int64_t largest = summary_.output.count();
  // A graph's layers may be views, or have no rows.
  if (!workload.graph) {
    for (const LayerSummary& layer : summary_.layers) largest = std::max(largest, layer.output.count());
  }
  Need least{.state = bytes_of(summary_.parameters, weight_type(precision)),
             .steps = static_cast<double>(use.rows) * bytes_of(largest, activation_type(precision))};
  // Parameters that are frozen have neither moments nor gradients.
  if (use.mode == Mode::train && workload.freeze.empty()) {
    const int moments =
        std::visit([](const auto& options) { return moments_of(options); }, workload.optimizer);
    least.state += moments * bytes_of(summary_.parameters, DType::float32);
    least.steps = std::max(least.steps, bytes_of(summary_.parameters, activation_type(precision)));
  }
  require(least);
}

MemoryBudget::Need MemoryBudget::planned(Graph graph) const {
  const Plan plan = free_on_gpu_ ? make_plan(std::move(graph), WithoutKernels(device_))
                                 : make_plan(std::move(graph), device_);
  return {static_cast<double>(plan.state_bytes()), static_cast<double>(plan.arena.bytes)};
}

MemoryBudget::Need MemoryBudget::planned_evaluation(const Layer& model) const {
  const auto forward = [&](const Tensors& inputs) {
    const Tensors others(inputs.begin() + 3, inputs.end());
    return Tensors{model(inputs[0], {.mode = Mode::eval, .other_inputs = others, .target = inputs[1]})};
  };
  return planned(trace(forward, step_input_types(summary_.format, use_.rows), precision_));
}

void MemoryBudget::check(const TrainingStep& step) const {
  Need need = planned(step.graph(step_input_types(summary_.format, use_.rows)));
  if (use_.evaluates) need.steps += planned_evaluation(step.model()).steps;
  require(need);
}

void MemoryBudget::check_evaluation(const Layer& model) const { require(planned_evaluation(model)); }

void MemoryBudget::require(const Need& need) const {
  const auto refuse_above = [&](double bytes, size_t free, std::string_view memory) {
    if (bytes <= static_cast<double>(free)) return;
    const bool is_model = need.state > static_cast<double>(free) || use_.rows == 1;
    throw InputError(
        fmt::format("{} cannot fit in {}: with {} parameters{} it needs at least {}, and {} is free; {}",
                    name_, memory, with_commas(summary_.parameters),
                    is_model ? "" : fmt::format(" and batches of {}", with_commas(use_.rows)),
                    byte_size(bytes), byte_size(static_cast<double>(free)),
                    is_model ? "use a smaller model" : "use a smaller --batch-size or model"));
  };
  double batches = 0;
  for (const TensorType& type : step_input_types(summary_.format, 1))
    batches += static_cast<double>(use_.rows) * use_.batches * static_cast<double>(type.bytes());
  const double weights = bytes_of(summary_.parameters, DType::float32);
  // A checkpoint is written a tensor at a time, none larger than the weights. It is read before any step
  // runs.
  const double writing = use_.checkpoints ? weights : 0;
  const double reading = use_.checkpoints ? need.state + weights : 0;
  const double copies = use_.weight_copies * weights;
  if (free_on_gpu_) {
    refuse_above(need.state + need.steps + batches, *free_on_gpu_, "the GPU's memory");
    // The state starts on the host.
    refuse_above(std::max(need.state, weights) + reading + copies, free_on_host_, "memory");
  } else {
    refuse_above(std::max(need.state + std::max(need.steps + writing, reading) + batches, weights) + copies,
                 free_on_host_, "memory");
  }
}

void require_room_for(const std::filesystem::path& file) {
  std::error_code unreadable;
  const auto bytes = static_cast<double>(std::filesystem::file_size(file, unreadable));
  const auto free = static_cast<double>(free_host_bytes());
  if (unreadable || bytes <= free) return;
  throw InputError(fmt::format("{} cannot fit in memory: it holds {}, and {} is free", file.string(),
                               byte_size(bytes), byte_size(free)));
}

}  // namespace plumb::cli
