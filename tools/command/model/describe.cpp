#include <fmt/core.h>

#include "cli/text.h"
#include "commands.h"
#include "model/memory_budget.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

/// Another device, but planning takes each node's first candidate, without checking or timing any.
class Untuned final : public Device {
 public:
  explicit Untuned(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  std::string description() const override { return device_->description(); }
  bool fuses(const Node& node) const override { return device_->fuses(node); }
  std::vector<Kernel> candidates(const Node& node) const override { return device_->candidates(node); }
  bool emulates(Precision precision) const override { return device_->emulates(precision); }
  const std::shared_ptr<Memory>& memory() const override { return device_->memory(); }
  Replay record(std::vector<Launch> launches) override { return device_->record(std::move(launches)); }
  void synchronize() override { device_->synchronize(); }

 private:
  std::shared_ptr<Device> device_;
};

/// The CPU unless a GPU is asked for, since starting one takes seconds.
std::shared_ptr<Device> device_to_plan_for(SharedOptions shared) {
  shared.device = shared.device.value_or("cpu");
  return std::make_shared<Untuned>(shared.open_device());
}

void print_layers(const Summary& summary) {
  std::vector<Row> rows{{"layer", "name", "output", "parameters"},
                        {"input", "", summary.format.input.text(), ""}};
  for (const LayerSummary& layer : summary.layers) {
    rows.push_back({fmt::format("{:{}}{}", "", 2 * layer.depth, layer.type), layer.name, layer.output.text(),
                    layer.parameters > 0 ? with_commas(layer.parameters) : ""});
  }
  print_table("lllr", rows);
}

}  // namespace

void describe(const DescribeOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = device_to_plan_for(shared);
  const Workload workload = shared.workload(options.workload);
  if (options.json) {
    fmt::print("{}", to_json(workload));
    return;
  }

  const Summary summary = summarize(workload);
  require_room_for(*device, workload, shared.precision);
  const Layer model = build_model(workload, /*seed=*/0);
  const Batch batch{.input = Tensor::empty(summary.format.input_type(workload.batch)),
                    .target = Tensor::empty(summary.format.target_type(workload.batch))};
  TrainingStep training = training_step(device, workload, model, endless_run, shared.precision);
  const Plan& plan = training.plan(step_inputs(batch));
  if (options.plan) {
    fmt::print("{}", plan.text());
    return;
  }
  EvaluationStep evaluation = evaluation_step(device, workload, model, shared.precision);
  const double forward_flops = evaluation.plan(step_inputs(batch)).graph.flops();

  fmt::print("{}: {} loss, {}, batch {}\n\n", workload.name, name_of(workload.loss),
             name_of(workload.optimizer), workload.batch);
  print_layers(summary);
  fmt::print("\n");
  print_table(
      "ll", {{"parameters", with_commas(summary.parameters)},
             {"forward pass", flop_count(forward_flops / static_cast<double>(workload.batch)) + " a sample"},
             {"training step", flop_count(plan.graph.flops()) + " a batch"},
             {"planned memory", fmt::format("{}: {} of weights and optimiser state, {} for the step",
                                            byte_size(plan.state_bytes() + plan.arena.bytes),
                                            byte_size(plan.state_bytes()), byte_size(plan.arena.bytes))},
             {"device", device->description_in(shared.precision)}});
}

}  // namespace plumb::cli
