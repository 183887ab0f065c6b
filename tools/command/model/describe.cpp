#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "cli/text.h"
#include "commands.h"
#include "model/frozen_parts.h"
#include "model/memory_budget.h"
#include "plumb/kernels/described_gpu.h"
#include "plumb/kernels/untuned.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_batches.h"
#include "plumb/models/workload_file.h"

namespace plumb::cli {
namespace {

/// The CPU unless a GPU is asked for, since starting one takes seconds.
std::shared_ptr<Device> device_to_plan_for(SharedOptions shared) {
  shared.device = shared.device.value_or("cpu");
  return std::make_shared<Untuned>(shared.open_device());
}

void print_layers(const Summary& summary) {
  const SampleFormat& format = summary.format;
  std::vector<Row> rows{
      {"layer", "name", "output", "parameters"},
      {"input", format.input_name == "input" ? "" : format.input_name, format.input.text(), ""}};
  for (const InputFormat& input : format.other_inputs)
    rows.push_back({"input", input.name, input.shape.text(), ""});
  for (const LayerSummary& layer : summary.layers) {
    rows.push_back({fmt::format("{:{}}{}", "", 2 * layer.depth, layer.type), layer.name, layer.output.text(),
                    layer.parameters > 0 ? with_commas(layer.parameters) : ""});
  }
  print_table("lllr", rows);
}

/// Adds to the layers of a workload file what their summaries say. `next` moves on past those that it has
/// used.
void add_names_and_shapes(nlohmann::json& layers, std::vector<LayerSummary>::const_iterator& next) {
  for (nlohmann::json& layer : layers) {
    const LayerSummary& summary = *next++;
    layer["name"] = summary.name;
    layer["input_shape"] = std::vector<int64_t>(summary.input.begin(), summary.input.end());
    layer["output_shape"] = std::vector<int64_t>(summary.output.begin(), summary.output.end());
    for (const char* part : {"body", "shortcut"}) {
      if (layer.contains(part)) add_names_and_shapes(layer[part], next);
    }
    if (!layer.contains("branches")) continue;
    for (nlohmann::json& branch : layer["branches"]) add_names_and_shapes(branch, next);
  }
}

void print_layers_as_json(const Workload& workload, const Summary& summary) {
  nlohmann::json layers = nlohmann::json::parse(to_json(workload)).value("layers", nlohmann::json::array());
  if (workload.graph) {
    for (const LayerSummary& layer : summary.layers) layers.push_back({{"type", layer.type}});
  }
  auto next = summary.layers.begin();
  add_names_and_shapes(layers, next);
  fmt::print("{}\n", layers.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true));
}

/// Takes real steps, on a batch that is already there, so the count is of whatever the step would enqueue.
void print_plan_for_h100(const Workload& workload, Precision precision) {
  const std::shared_ptr<DescribedGpu> gpu = described_h100();
  const Batch batch = empty_batch(summarize(workload).format, workload.batch, gpu->memory());
  TrainingStep training =
      training_step(gpu, workload, build_model(workload, /*seed=*/0), endless_run, precision);
  // The first moves the weights there.
  training(batch);
  gpu->take_work();
  training(batch);
  const DescribedGpu::Work work = gpu->take_work();
  fmt::print("{}{} launches, {:.0f} MB moved\n", training.plan(step_inputs(batch)).text(), work.launches,
             static_cast<double>(work.moved_bytes) / 1e6);
}

}  // namespace

void describe(const DescribeOptions& options, const SharedOptions& shared) {
  const std::shared_ptr<Device> device = device_to_plan_for(shared);
  const Workload workload = shared.workload(options.workload);
  if (options.json || options.layers) check_freeze(device, workload, shared);
  if (options.json) {
    fmt::print("{}", to_json(workload));
    return;
  }

  const Summary summary = summarize(workload);
  if (options.layers) return print_layers_as_json(workload, summary);
  require_room_for(*device, workload, shared.precision);
  if (!options.described_gpu.empty()) return print_plan_for_h100(workload, shared.precision);
  const Layer model = build_model(workload, /*seed=*/0);
  const Batch batch = empty_batch(summary.format, workload.batch);
  TrainingStep training = training_step(device, workload, model, endless_run, shared.precision);
  const Plan& plan = training.plan(step_inputs(batch));
  if (options.plan) {
    fmt::print("{}", plan.text());
    return;
  }
  EvaluationStep evaluation = evaluation_step(device, workload, model, shared.precision);
  const double forward_flops = evaluation.plan(step_inputs(batch)).graph.flops();

  fmt::print("{}: {} loss, {}, batch {}\n\n", workload.name,
             workload.graph ? "its own" : name_of(workload.loss), name_of(workload.optimizer),
             workload.batch);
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
