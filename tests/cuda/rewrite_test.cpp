// A GPU's rewrites against the graph that they start from, both run by the reference.

#include <gmock/gmock.h>

#include "cuda/on_double.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"
#include "verify/node_run.h"
#include "verify/trial.h"

namespace plumb::test {
namespace {

/// Its results, and then its state afterwards.
std::vector<std::vector<double>> outcome_of(const Graph& graph, const Tensors& arguments) {
  std::map<int, Tensor> values;
  for (size_t index = 0; index < arguments.size(); ++index) values[graph.inputs[index].id] = arguments[index];
  for (const State& state : graph.states) values[state.value.id] = state.tensor;
  for (const verify::NodeRun& run : verify::run_references(graph, arguments)) {
    for (size_t index = 0; index < run.outputs.size(); ++index)
      values[run.node.outputs[index].id] = run.outputs[index];
    for (size_t index = 0; index < run.written.size(); ++index) {
      if (run.written[index].defined()) values[run.node.inputs[index].id] = run.written[index];
    }
  }
  std::vector<std::vector<double>> outcome;
  outcome.reserve(graph.outputs.size() + graph.states.size());
  for (const Value& output : graph.outputs) outcome.push_back(values_of(values.at(output.id)));
  for (const State& state : graph.states) outcome.push_back(values_of(values.at(state.value.id)));
  return outcome;
}

using GpuRewrites = OnDouble;

TEST_F(GpuRewrites, ChangeNoResult) {
  const std::shared_ptr<Device> device = cuda_device();
  std::set<std::string_view> made;
  for (const verify::Case& row : verify::all_cases()) {
    const auto has = [&](const char* part) { return row.name.find(part) != std::string::npos; };
    const bool has_relu = has("relu") || has("block") || has("shortcut") || has("small_cnn");
    if (row.name.starts_with("conv3x3") ||
        !(has_relu || has("counters") || has("rotary") || has("product_and")))
      continue;
    SCOPED_TRACE(row.name);
    const verify::Trial trial(row, DType::float32);
    const Graph plain = trial.graph_of(trial.forward_and_backward());
    const Graph rewritten = device->rewrite(simplify(plain));
    for (const Node& node : rewritten.nodes) made.insert(node.op.name());
    const auto expected = outcome_of(plain, trial.arguments());
    const auto actual = outcome_of(rewritten, trial.arguments());
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t index = 0; index < actual.size(); ++index) {
      const double bound = 1e-5 * std::max(1.0, verify::max_norm(expected[index]));
      EXPECT_THAT(actual[index],
                  ::testing::Pointwise(::testing::NanSensitiveDoubleNear(bound), expected[index]))
          << index;
    }
  }
  EXPECT_THAT(made, ::testing::IsSupersetOf(
                        {"relu_dropout", "relu_max_pool", "batch_norm_relu_grad", "rotary", "group"}));
}

TEST_F(GpuRewrites, AResidualBranchOfMixedPrecisionHasNoSumOrCastOfItsOwn) {
  const Tensor generator = make_generator(1);
  const auto block = [&](const Tensors& in) {
    const Tensor x = tanh(in[0]);
    const Tensor y = x + dropout(linear(layer_norm(x, in[2], in[2]), in[1], in[2]), 0.25, generator);
    return Tensors{y, gradients(sum(square(y)), {in[0]})[0]};
  };
  constexpr DType wide = DType::float32;
  const Graph graph = trace(block, {{{2, 5, 8}, wide}, {{8, 8}, wide}, {{8}, wide}}, Precision::mixed_bf16);
  std::vector<std::string> nodes;
  for (const Node& node : cuda_device()->rewrite(simplify(assign_types(prune(graph)))).nodes)
    nodes.push_back(node.text());
  using namespace ::testing;
  EXPECT_THAT(nodes, Contains(ContainsRegex("^dropout.*\\+add.*float32")));
  EXPECT_THAT(nodes, Contains(ContainsRegex("^layer_norm_grad.*\\+add")));
  // That of the weights.
  EXPECT_THAT(nodes, Contains(StartsWith("cast")).Times(1));
}

}  // namespace
}  // namespace plumb::test
