#include "kernels/node_check.h"

#include <map>

#include "kernels/allocations.h"
#include "kernels/guarded.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/recurrent.h"
#include "plumb/core/reference.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

/// The error allowed, as a share of a result's norm: about 80 units in the last place of a float32.
constexpr double relative_tolerance = 1e-5;

/// Operands in guarded memory.
class Bench {
 public:
  Bench(const NodeRun& run, size_t workspace_bytes) {
    for (const Tensor& input : run.inputs) operands_.inputs.push_back(copy_of(input));
    for (const Value& output : run.node.outputs) operands_.outputs.push_back(add(Guarded(output.bytes())));
    operands_.addend = copy_of(run.addend);
    operands_.gate = copy_of(run.gate);
    operands_.workspace = add(Guarded(workspace_bytes));
  }

  const Operands& operands() const { return operands_; }
  Tensor read(const void* address, const TensorType& type) const {
    return address != nullptr ? buffers_.at(address).to_tensor(type) : Tensor();
  }
  bool guards_intact() const {
    return std::ranges::all_of(buffers_, [](const auto& entry) { return entry.second.guards_intact(); });
  }

 private:
  void* add(const Guarded& buffer) { return buffers_.emplace(buffer.data(), buffer).first->second.data(); }
  void* copy_of(const Tensor& tensor) { return tensor.defined() ? add(Guarded(tensor)) : nullptr; }

  std::map<const void*, Guarded> buffers_;
  Operands operands_;
};

double root_mean_square(const Tensor& tensor) {
  double squares = 0;
  for (const double value : values_of(tensor)) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares / static_cast<double>(tensor.shape().count()));
}

/// The L2 norm of the terms of a typical sum in a result. Rounding errors follow it, even where the sum
/// cancels.
double norm_of_terms(const NodeRun& run, const Tensor& result) {
  const Op& op = run.node.op;
  const auto results = static_cast<double>(result.shape().count());
  const bool is_recurrent = op.as<ops::Recurrent>() != nullptr || op.as<ops::RecurrentGrad>() != nullptr;
  if (run.node.flops() > 0 && !is_recurrent) {
    return std::sqrt(run.node.flops() / 2 / results) * root_mean_square(run.inputs[0]) *
           root_mean_square(run.inputs[1]);
  }
  if (op.as<ops::SumTo>() != nullptr || op.as<ops::BatchNormGrad>() != nullptr ||
      op.as<ops::LayerNormGrad>() != nullptr) {
    return std::sqrt(static_cast<double>(run.inputs[0].shape().count()) / results) *
           root_mean_square(run.inputs[0]);
  }
  return 0;
}

::testing::AssertionResult agrees(const NodeRun& run, const Tensor& actual, const Tensor& expected) {
  const std::vector<double> values = values_of(expected);
  const double norm =
      is_floating(expected.dtype()) ? std::max(max_norm(values), norm_of_terms(run, expected)) : 0;
  return holds(actual, values, relative_tolerance * norm);
}

void check_inputs(const NodeRun& run, const Bench& bench) {
  const Operands& operands = bench.operands();
  const auto is_unchanged = [&](const void* address, const Tensor& before) {
    return !before.defined() || same_bits(bench.read(address, before.type()), before);
  };
  for (int index = 0; index < std::ssize(run.inputs); ++index) {
    const Tensor& after = run.inputs_after[index];
    if (after.defined() && run.node.op.writes(index)) {
      EXPECT_TRUE(agrees(run, bench.read(operands.inputs[index], after.type()), after))
          << "in state " << index;
    } else {
      EXPECT_TRUE(is_unchanged(operands.inputs[index], run.inputs[index])) << "input " << index;
    }
  }
  EXPECT_TRUE(is_unchanged(operands.addend, run.addend));
  EXPECT_TRUE(is_unchanged(operands.gate, run.gate));
}

/// Returns the kernel's outputs.
Tensors check_kernel(Device& device, const Kernel& kernel, const NodeRun& run) {
  SCOPED_TRACE(fmt::format("kernel '{}' of {}", kernel.name, run.node.text()));
  const Bench bench(run, kernel.workspace_bytes);
  const Device::Replay replay = device.record({{run.node, kernel, bench.operands()}});
  const int64_t allocations = allocation_count();
  replay();
  device.synchronize();
  EXPECT_EQ(allocation_count(), allocations);
  EXPECT_TRUE(bench.guards_intact());
  check_inputs(run, bench);

  Tensors outputs;
  for (int index = 0; index < std::ssize(run.outputs); ++index) {
    const Value& output = run.node.outputs[index];
    outputs.push_back(bench.read(bench.operands().outputs[index], output));
    if (output.unread || index == run.node.op.private_output()) continue;
    EXPECT_TRUE(agrees(run, outputs.back(), run.outputs[index])) << "in output " << index;
  }
  return outputs;
}

}  // namespace

std::vector<NodeRun> run_references(const Graph& graph, const Tensors& arguments) {
  std::map<int, Tensor> values;
  for (size_t index = 0; index < arguments.size(); ++index) values[graph.inputs[index].id] = arguments[index];
  for (const State& state : graph.states) values[state.value.id] = state.tensor.clone();

  std::vector<NodeRun> runs;
  for (const Node& node : graph.nodes) {
    NodeRun run{node, {}, values[node.epilogue.addend.id], values[node.epilogue.gate.id]};
    for (const Value& input : node.inputs) run.inputs.push_back(values[input.id]);
    const Bench bench(run, 0);
    run_reference(node, bench.operands());
    const auto keep = [&](const std::vector<Value>& operands, const std::vector<void*>& addresses,
                          Tensors& kept) {
      for (size_t index = 0; index < operands.size(); ++index) {
        kept.push_back(values[operands[index].id] = bench.read(addresses[index], operands[index]));
      }
    };
    keep(node.inputs, bench.operands().inputs, run.inputs_after);
    keep(node.outputs, bench.operands().outputs, run.outputs);
    runs.push_back(std::move(run));
  }
  return runs;
}

void check_kernels(Device& device, const std::vector<NodeRun>& runs) {
  // By value id. Only the device's own forward kernel knows how to make these.
  std::map<int, Tensor> private_values;
  for (NodeRun run : runs) {
    for (size_t index = 0; index < run.inputs.size(); ++index) {
      const auto own = private_values.find(run.node.inputs[index].id);
      if (own != private_values.end()) run.inputs[index] = own->second;
    }
    const std::vector<Kernel> kernels = device.candidates(run.node);
    EXPECT_FALSE(kernels.empty()) << "no kernel for " << run.node.text();
    for (const Kernel& kernel : kernels) {
      const Tensors outputs = check_kernel(device, kernel, run);
      const int index = run.node.op.private_output();
      if (index >= 0) private_values.try_emplace(run.node.outputs[index].id, outputs[index]);
    }
  }
}

}  // namespace plumb::test
