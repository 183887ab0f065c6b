#include "plumb/core/attention.h"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <iostream>

#include "cuda/attention_cudnn.h"
#include "cuda/described_gpu.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/attention.h"
#include "plumb/kernels/devices.h"

// cuDNN itself reads these graphs, for a GPU that is only described to it. Nothing is run.

namespace plumb::cuda {
namespace {

struct Block {
  int64_t batch, tokens, heads, shared_heads, width;
  bool is_causal;
  Precision precision = Precision::mixed_bf16;
};

/// The forward node and the gradient's, where the operands are views of one product.
std::vector<Node> attention_nodes(const Block& block) {
  const int64_t all_heads = block.heads + 2 * block.shared_heads;
  const auto function = [&](const Tensors& in) {
    const Tensor heads =
        transpose(reshape(linear(in[0], in[1]), {block.batch, block.tokens, all_heads, block.width}), 1, 2);
    const int64_t first_value = block.heads + block.shared_heads;
    const Tensor y = scaled_dot_product_attention(
        slice(heads, 1, 0, block.heads), slice(heads, 1, block.heads, first_value),
        slice(heads, 1, first_value, all_heads), {.is_causal = block.is_causal});
    const Tensor joined = reshape(transpose(y, 1, 2), {block.batch, block.tokens, block.heads * block.width});
    return gradients(sum(square(linear(joined, in[2]))), {in[1]});
  };
  Step step(reference_device(), function, {.precision = block.precision});
  std::vector<Node> nodes = step.plan(Tensors{Tensor::zeros({block.batch, block.tokens, 8}),
                                              Tensor::zeros({all_heads * block.width, 8}),
                                              Tensor::zeros({8, block.heads * block.width})})
                                .graph.nodes;
  std::erase_if(nodes, [](const Node& node) { return !node.op.is<ops::Attention, ops::AttentionGrad>(); });
  return nodes;
}

/// cuDNN gives out only engines that have checked the graph and can run it.
bool has_deterministic_engine(const OperationGraph& graph) {
  Descriptor operations(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  operations.set_parts(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations()).finalize();
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_HEUR_MODE_A)
      .set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, h100_properties())
      .finalize();
  const auto is_deterministic = [](const Descriptor& configuration) {
    const auto notes =
        configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0)
            .get_all<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                  CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    return std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == 0;
  };
  return std::ranges::any_of(
      heuristic.get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                          heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS)),
      is_deterministic);
}

/// Prints each node that cuDNN does not take, and returns how many it takes.
int count_taken(const std::vector<Block>& blocks) {
  // An engine that is compiled at run time checks nothing until it has found a driver.
  if (dlopen("libcuda.so.1", RTLD_NOW) == nullptr) dlopen(PLUMB_DRIVER_STUB, RTLD_NOW);
  int taken = 0;
  for (const Block& block : blocks) {
    for (const Node& node : attention_nodes(block)) {
      const std::optional<OperationGraph> graph = attention_graph(node);
      if (graph && has_deterministic_engine(*graph)) {
        ++taken;
      } else {
        std::cerr << node.text() << '\n';
      }
    }
  }
  return taken;
}

TEST(CudnnAttention, TakesBothDirectionsOnViewsOfOneProduct) {
  // In a new process, so that no other test meets the toolkit's stub of a driver.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::vector<Block> blocks{{4, 1024, 12, 12, 64, true},
                                  {1, 197, 8, 2, 128, false, Precision::mixed_fp16}};
  EXPECT_EXIT(std::_Exit(count_taken(blocks)), ::testing::ExitedWithCode(4), "");
  // cuDNN does refuse what it cannot run: here the gradient, for its width.
  EXPECT_EXIT(std::_Exit(count_taken({{2, 64, 2, 2, 1024, true}}) < 2 ? 0 : 1), ::testing::ExitedWithCode(0),
              "attention_grad");
}

TEST(CudnnAttention, TakesTheAddressesOfItsTensors) {
  alignas(256) char memory[256];
  const Operands at{.inputs = std::vector<void*>(10, memory),
                    .outputs = std::vector<void*>(3, memory),
                    .workspace = memory};
  for (const Node& node : attention_nodes({2, 64, 2, 2, 64, true}))
    EXPECT_NO_THROW(attention_graph(node).value().places().addresses(at, memory)) << node.text();
}

TEST(CudnnAttention, IsNotAskedForFloat32OrUnalignedRows) {
  for (const Block& block : {Block{2, 64, 2, 2, 64, true, Precision::tf32}, Block{2, 64, 2, 2, 20, true}}) {
    const std::vector<Node> nodes = attention_nodes(block);
    ASSERT_EQ(nodes.size(), 2);
    for (const Node& node : nodes) EXPECT_FALSE(attention_graph(node).has_value()) << node.text();
  }
}

}  // namespace
}  // namespace plumb::cuda
