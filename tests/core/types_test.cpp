#include "core/fusing_device.h"
#include "core/outline.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using enum DType;

Graph planned(const std::vector<Shape>& shapes, const StepFunction& function,
              Precision precision = Precision::mixed_bf16) {
  Types types;
  for (const Shape& shape : shapes) types.push_back({shape, float32});
  return make_plan(trace(function, types, precision), FusingDevice()).graph;
}

/// Of the first node with that op: its inputs, then its outputs.
std::vector<DType> types_of(const Graph& graph, std::string_view op) {
  std::vector<DType> types;
  const auto node = std::ranges::find(graph.nodes, op, [](const Node& each) { return each.op.name(); });
  if (node == graph.nodes.end()) return types;
  for (const Value& input : node->inputs) types.push_back(input.dtype);
  for (const Value& output : node->outputs) types.push_back(output.dtype);
  return types;
}

TEST(AssignTypes, OneCastServesTheInputAndEveryWeight) {
  const Tensor first = counting({4, 3}), bias = counting({4}), second = counting({2, 4});
  const Graph graph = planned({{5, 3}}, [&](const Tensors& in) {
    return Tensors{sum(linear(relu(linear(in[0], first, bias)), second))};
  });
  EXPECT_THAT(outline(graph), ElementsAre("cast", "matmul+relu", "matmul", "sum_to"));
  EXPECT_EQ(graph.nodes[0].inputs.size(), 4U);
  EXPECT_THAT(types_of(graph, "matmul"), ::testing::Each(bfloat16));
  EXPECT_THAT(types_of(graph, "sum_to"), ElementsAre(bfloat16, float32));
}

TEST(AssignTypes, Tf32OnlyMarksTheProducts) {
  const auto function = [](const Tensors& in) { return Tensors{tanh(matmul(in[0], in[0]))}; };
  const Graph graph = planned({{3, 3}}, function, Precision::tf32);
  ASSERT_THAT(outline(graph), ElementsAre("matmul", "tanh"));
  EXPECT_TRUE(graph.nodes[0].tf32);
  EXPECT_FALSE(graph.nodes[1].tf32);
  EXPECT_FALSE(planned({{3, 3}}, function, Precision::fp32).nodes[0].tf32);
}

TEST(AssignTypes, TablesStatisticsTargetsAndTheLossStayFloat32) {
  const Tensor ids = integers({4}, {0, 1, 2, 1}), table = counting({3, 2}), scale = counting({2});
  const Graph graph = planned({{4, 2}, {}}, [&](const Tensors& in) {
    const Tensor loss = mse(matmul(layer_norm(embedding(ids, table), scale, scale), counting({2, 2})), in[0]);
    return Tensors{loss, gradients(loss, {table}, /*scale=*/in[1])[0]};
  });
  // That of the product's weight.
  EXPECT_THAT(outline(graph), ::testing::Contains("cast").Times(1));
  EXPECT_THAT(types_of(graph, "embedding"), ElementsAre(int64, float32, float32));
  // Only a product reads its result.
  EXPECT_THAT(types_of(graph, "layer_norm"),
              ElementsAre(float32, float32, float32, bfloat16, float32, float32));
  EXPECT_THAT(types_of(graph, "mse"), ElementsAre(bfloat16, float32, float32, float32));
  // The loss's gradient is rounded only as it is scaled.
  EXPECT_THAT(types_of(graph, "elementwise"), ElementsAre(float32, float32, bfloat16));
}

TEST(AssignTypes, AValueIsRoundedOnlyWhereAProductReadsIt) {
  const auto result_of = [](auto function, const auto&... inputs) {
    return compile(reference_device(), function, {.precision = Precision::mixed_bf16})(inputs...).to_vector();
  };
  const Tensor values = Tensor::from<float>({2}, {1001, 1003});
  EXPECT_THAT(result_of([](const Tensor& p, const Tensor& y) { return mse(p, unsqueeze(y, 1)); },
                        Tensor::full({2, 1}, 1000), values),
              ElementsAre(5));
  EXPECT_THAT(result_of([](const Tensor& x) { return sin(x); }, Tensor::full({2}, 997)),
              ::testing::Each(::testing::FloatNear(-0.898F, 1e-3F)));
  const auto joined = [](const Tensor& x) {
    const Tensor row = unsqueeze(x, 0);
    return concat({row, matmul(row, Tensor::from<float>({2, 1}, {1, 0}))}, 1);
  };
  EXPECT_THAT(result_of(joined, values), ElementsAre(1001, 1003, 1000));
}

TEST(AssignTypes, ARecurrentLayerHasOneTypeButForItsReserve) {
  const RecurrentWeights weights{counting({6, 3}), counting({6, 2}), counting({6}), counting({6})};
  const Graph graph = planned({{2, 4, 3}}, [&](const Tensors& in) {
    return gradients(sum(recurrent(Cell::gru, in[0], weights).last), {in[0]});
  });
  constexpr DType half = bfloat16;
  EXPECT_THAT(types_of(graph, "recurrent"),
              ElementsAre(half, half, half, half, half, none, none, none, half, half, float32));
  EXPECT_THAT(types_of(graph, "recurrent_grad"),
              ElementsAre(half, half, half, half, half, none, none, none, float32, none, half, none, half,
                          half, half, half, half));
}

TEST(AssignTypes, AnLstmsCellStateIsNotRounded) {
  const RecurrentWeights weights{counting({8, 3}), counting({8, 2}), counting({8}), counting({8})};
  const Graph graph = planned({{2, 4, 3}, {2, 2}, {2, 2}}, [&](const Tensors& in) {
    return gradients(sum(recurrent_from(Cell::lstm, in[0], {in[1], in[2]}, weights).state.c), {in[1], in[2]});
  });
  constexpr DType half = bfloat16;
  EXPECT_THAT(types_of(graph, "recurrent"),
              ElementsAre(half, half, half, half, half, half, float32, none, half, half, float32, float32));
  EXPECT_EQ(types_of(graph, "recurrent_grad").back(), float32);
}

TEST(AssignTypes, AFloat32AddendIsNotFusedIntoA16BitProduct) {
  const Tensor offset = counting({3, 3});
  const Graph graph =
      planned({{3, 3}}, [&](const Tensors& in) { return Tensors{matmul(in[0], in[0]) + offset}; });
  EXPECT_THAT(outline(graph), ElementsAre("cast", "matmul", "add"));
}

TEST(AssignTypes, StateIsCastAgainAfterItIsWritten) {
  const Tensor weight = floats({1, 1}, {3});
  const auto function = [&](const Tensor& x) {
    const Tensor before = matmul(x, weight);
    assign(weight, weight + 254);
    return Tensors{before, matmul(x, weight)};
  };
  const Tensors results = compile(reference_device(), function, {Precision::mixed_bf16})(floats({1, 1}, {1}));
  EXPECT_EQ(results[0].to_vector(), std::vector<float>{3});
  EXPECT_EQ(results[1].to_vector(), std::vector<float>{256});
  EXPECT_EQ(weight.item(), 257);
}

TEST(AssignTypes, TheCpuRoundsWhereEachPrecisionSays) {
  const auto product = [](Precision precision) {
    const auto function = [](const Tensor& a, const Tensor& b) { return matmul(a, b); };
    return compile(cpu_device({.threads = 1}), function, {precision})(floats({1, 1}, {2057.25}),
                                                                      floats({1, 1}, {3}))
        .item();
  };
  EXPECT_EQ(product(Precision::fp32), 6171.75);
  EXPECT_EQ(product(Precision::tf32), 2058 * 3);
  EXPECT_EQ(product(Precision::mixed_fp16), 6176);
  EXPECT_EQ(product(Precision::mixed_bf16), 6208);
}

TEST(SixteenBitTensors, AStepIsPlannedAgainWhenItsStateChangesType) {
  const Tensor weight = floats({2}, {257, 1});
  auto step = compile(reference_device(), [weight](const Tensor& x) { return x * weight; });
  EXPECT_TRUE(holds(step(floats({2}, {1, 2})), {257, 2}));
  weight.store_as(bfloat16);
  EXPECT_EQ(weight.storage()->bytes(), 4U);
  EXPECT_TRUE(holds(step(floats({2}, {1, 2})), {256, 2}));
}

TEST(SixteenBitTensors, OutsideATraceTheyAreComputedOnInFloat32) {
  const Tensor x = floats({1, 1}, {255}).to(bfloat16);
  EXPECT_EQ((matmul(x, x.to(float16)) + 0.5).to_vector(), std::vector<float>{65025.5});
  assign(x, floats({1, 1}, {257}));
  EXPECT_EQ(x.item(), 256);
}

}  // namespace
}  // namespace plumb::test
