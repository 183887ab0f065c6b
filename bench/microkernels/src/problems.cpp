#include "problems.h"

#include <algorithm>
#include <cstdio>
#include <fmt/format.h>

#include "cli/shared_options.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/update.h"
#include "plumb/models/build.h"
#include "plumb/models/workload_batches.h"
#include "shape_nodes.h"

namespace plumb::race {
namespace {

struct Family {
  std::string_view name;
  /// An op belongs to the first family that has a part of its name.
  std::array<std::string_view, 4> ops;
};

constexpr std::array<Family, 10> families{{{"gemm", {"matmul"}},
                                           {"conv-grad-input", {"conv2d_grad_input"}},
                                           {"conv-grad-weight", {"conv2d_grad_weight"}},
                                           {"conv-forward", {"conv2d"}},
                                           {"recurrent", {"recurrent"}},
                                           {"attention", {"attention"}},
                                           {"norm", {"batch_norm", "layer_norm", "rms_norm", "group_norm"}},
                                           {"pooling", {"pool"}},
                                           {"loss", {"cross_entropy", "mse"}},
                                           {"optimizer", {"update"}}}};

/// "conv" stands for all three directions.
bool is_named(std::string_view family, const std::string& name) {
  return family == name || family.starts_with(name + "-");
}

std::string operands_text(const Node& node) {
  if (node.op.is<ops::Update>()) {
    int64_t weights = 0;
    for (size_t index = ops::Update::first_weight; index < node.inputs.size(); index += 2)
      weights += node.inputs[index].shape.count();
    return fmt::format(" {} weights", weights);
  }
  // Where there are many, the rest follow from the first two.
  std::string text;
  for (size_t index = 0; index < (node.own_inputs() > 3 ? 2U : node.own_inputs()); ++index) {
    if (node.inputs[index].present()) text += " " + node.inputs[index].shape.text();
  }
  return text;
}

std::string label_of(const Node& node) {
  std::string label = node.op.text() + operands_text(node);
  for (const EpilogueStep& step : node.epilogue) label += fmt::format(" +{}", step.function);
  return label;
}

/// Equal for nodes that differ only in which values they join, and for which module.
std::string identity_of(Node node) {
  node.origin = {};
  std::string identity;
  for (const char letter : node.text()) {
    if (!identity.ends_with('%') || letter < '0' || letter > '9') identity += letter;
  }
  for (const Value& input : node.inputs) identity += input.text();
  return identity;
}

std::vector<Node> nodes_of(const Workload& workload, const std::shared_ptr<Device>& device,
                           Precision precision) {
  const Batch batch = empty_batch(summarize(workload).format, workload.batch);
  TrainingStep step =
      training_step(device, workload, build_model(workload, /*seed=*/0), cli::endless_run, precision);
  std::vector<Node> nodes = step.plan(step_inputs(batch)).graph.nodes;
  for (Node& node : nodes) {
    if (!node.op.is<ops::MatMul>()) continue;
    // The opponents take dense matrices.
    for (Value& operand : node.inputs) operand.view.reset();
  }
  return nodes;
}

}  // namespace

double Problem::bytes() const {
  size_t total = 0;
  for (const Value& value : node.reads()) total += value.bytes();
  for (const Value& value : node.outputs) total += value.unread ? 0 : value.bytes();
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (node.inputs[input].present() && node.writes(input)) total += node.inputs[input].bytes();
  }
  return static_cast<double>(total);
}

std::string family_names() {
  std::string names;
  for (const Family& family : families) names += fmt::format("{}, ", family.name);
  return names + "or conv for all three directions";
}

std::optional<Problem> problem_of(const Node& node, const std::string& source) {
  // The first may rightly pick another of two near ties than the reference does. The second touches only a
  // share of its operands, so their bytes say nothing of it.
  if (node.op.name() == "pooled_conv2d" || node.op.name() == "update_of_some") return std::nullopt;
  for (const Family& family : families) {
    for (const std::string_view part : family.ops) {
      if (!part.empty() && node.op.name().find(part) != std::string_view::npos)
        return Problem{node, std::string(family.name), label_of(node), source};
    }
  }
  return std::nullopt;
}

std::vector<Problem> gather_problems(const Options& options, const std::shared_ptr<Device>& device) {
  for (const std::string& name : options.families) {
    if (std::ranges::none_of(families, [&](const Family& family) { return is_named(family.name, name); }))
      throw InputError(fmt::format("--family: unknown family '{}'; use {}", name, family_names()));
  }
  std::vector<Problem> problems;
  std::map<std::string, size_t> places;
  const auto add = [&](const std::vector<Node>& nodes, const std::string& source) {
    for (const Node& node : nodes) {
      const std::optional<Problem> problem = problem_of(node, source);
      const auto is_wanted = [&](const std::string& name) { return is_named(problem->family, name); };
      if (!problem || (!options.families.empty() && std::ranges::none_of(options.families, is_wanted)))
        continue;
      if (const auto [place, is_new] = places.emplace(identity_of(node), problems.size()); is_new) {
        problems.push_back(*problem);
      } else {
        ++problems[place->second].count;
      }
    }
  };
  std::vector<std::string> plain_cells;
  const auto add_row = [&](const ShapeRow& row) {
    const std::vector<Node> nodes = nodes_of(row, options.precision);
    if (nodes.empty()) plain_cells.push_back(row.source);
    add(nodes, row.source);
  };

  // The library path fuses nothing.
  const std::shared_ptr<Device> planner = options.fused ? device : cpu_device({Kernels::library, 1});
  for (const std::string& source : options.sources) {
    if (is_table(source)) {
      std::ranges::for_each(read_shape_table(source), add_row);
    } else {
      add(nodes_of(options.workload(source), planner, options.precision), source);
    }
  }
  for (const std::string& shape : options.shapes) add_row(read_shape_option(shape));
  if (problems.empty())
    throw InputError(plain_cells.empty() ? "no shape is of a family that --family names"
                                         : "no shape is left to race; Plumb has no vanilla recurrent cell");
  if (!plain_cells.empty()) {
    fmt::print(stderr,
               "note: Plumb has no vanilla recurrent cell, so {} shapes are left out, the first at {}\n",
               plain_cells.size(), plain_cells[0]);
  }
  return problems;
}

}  // namespace plumb::race
