#include "core/fusing_device.h"
#include "core/outline.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

/// Runs `function` fused and unfused, expects the same results, and returns the outline of the fused step.
std::vector<std::string> fused(const std::vector<Shape>& shapes, const StepFunction& function) {
  Random random(1);
  Tensors inputs;
  for (const Shape& shape : shapes) inputs.push_back(random_normal<double>(shape, random));
  Step plain(reference_device(), function);
  Step step(std::make_shared<FusingDevice>(), function);
  const Tensors expected = plain.run(inputs);
  const Tensors actual = step.run(inputs);
  for (size_t index = 0; index < expected.size(); ++index) {
    EXPECT_TRUE(holds(actual[index], values_of(expected[index]), 1e-12)) << step.plan(inputs).text();
  }
  return outline(step.plan(inputs).graph);
}

/// The same for a function of two square matrices.
std::vector<std::string> fused(const std::function<Tensors(const Tensor&, const Tensor&)>& function) {
  return fused({{5, 5}, {5, 5}}, [&](const Tensors& in) { return function(in[0], in[1]); });
}

using In = const Tensor&;

TEST(Fuse, FoldsARelu) {
  EXPECT_THAT(fused([](In a, In b) { return Tensors{relu(matmul(a, b))}; }), ElementsAre("matmul+relu"));
}

TEST(Fuse, FoldsAnAddFromEitherSide) {
  EXPECT_THAT(fused([](In a, In b) { return Tensors{matmul(a, b) + a, b + matmul(b, a)}; }),
              ElementsAre("matmul+add", "matmul+add"));
}

TEST(Fuse, FoldsAnAddIntoTheLaterOfTwoKernels) {
  const auto residual = [](In a, In b) {
    const Tensor first = matmul(a, b);
    return Tensors{relu(matmul(b, a) + first)};
  };
  EXPECT_THAT(fused(residual), ElementsAre("matmul", "matmul+add+relu"));
}

TEST(Fuse, FoldsAReluGradient) {
  const auto function = [](In a, In b) { return gradients(sum(matmul(relu(a), b)), {a}); };
  EXPECT_THAT(fused(function), Contains("matmul+relu_grad"));
}

TEST(Fuse, FoldsBothGradientsOfAResidualBlock) {
  const auto function = [](In a, In b) {
    const Tensor x = relu(a);
    return gradients(sum(tanh(matmul(x, b) + x)), {a});
  };
  EXPECT_THAT(fused(function), Contains("matmul+add+relu_grad"));
}

TEST(Fuse, KeepsTheOrderOfAnEpilogue) {
  EXPECT_THAT(fused([](In a, In b) { return Tensors{relu(matmul(a, b)) + a}; }),
              ElementsAre("matmul+relu", "add"));
  EXPECT_THAT(fused([](In a, In b) { return Tensors{matmul(a, b) + a + b}; }),
              ElementsAre("matmul+add", "add"));
}

/// The same for a batch of sequences and a weight.
std::vector<std::string> fused_sequences(
    const std::function<Tensors(const Tensor&, const Tensor&)>& function) {
  return fused({{2, 3, 5}, {5, 5}}, [&](const Tensors& in) { return function(in[0], in[1]); });
}

TEST(Fuse, FoldsThroughTheReshapeAfterALinearLayer) {
  EXPECT_THAT(fused_sequences([](In x, In w) { return Tensors{relu(x + linear(x, w))}; }),
              ElementsAre("matmul+add+relu"));
  const auto three_branches = [](In x, In w) {
    Tensor total = linear(x, w);
    for (int branch = 0; branch < 2; ++branch) total = total + linear(x, w);
    return Tensors{total};
  };
  EXPECT_THAT(fused_sequences(three_branches), ElementsAre("matmul", "matmul+add", "matmul+add"));
}

TEST(Fuse, LeavesAReshapeWhoseReaderCannotBeFolded) {
  const auto also_returned = [](In x, In w) {
    const Tensor product = linear(x, w);
    return Tensors{x + product, product};
  };
  EXPECT_THAT(fused_sequences(also_returned), ElementsAre("matmul", "add"));
  const Tensor state = Tensor::zeros({2, 3, 5}, DType::float64);
  const auto changed_between = [&](In x, In w) {
    assign(state, tanh(x));
    const Tensor product = linear(x, w);
    assign(state, x);
    return Tensors{product + state};
  };
  EXPECT_EQ(fused_sequences(changed_between).back(), "add");
}

TEST(Fuse, LeavesAValueThatIsReadElsewhere) {
  const auto also_returned = [](In a, In b) {
    const Tensor product = matmul(a, b);
    return Tensors{relu(product), product};
  };
  EXPECT_THAT(fused(also_returned), ElementsAre("matmul", "relu"));
  const auto doubled = [](In a, In b) {
    const Tensor product = matmul(a, b);
    return Tensors{product + product};
  };
  EXPECT_THAT(fused(doubled), ElementsAre("matmul", "add"));
}

TEST(Fuse, LeavesAnAddThatBroadcasts) {
  EXPECT_THAT(fused({{5, 5}, {5}}, [](const Tensors& in) { return Tensors{matmul(in[0], in[0]) + in[1]}; }),
              ElementsAre("matmul", "add"));
}

TEST(Fuse, LeavesAnAddendThatIsMadeLater) {
  const auto function = [](In a, In b) {
    const Tensor product = matmul(a, b);
    return Tensors{product + tanh(a)};
  };
  EXPECT_THAT(fused(function), ElementsAre("matmul", "tanh", "add"));
}

TEST(Fuse, LeavesAnAddendThatChangesInBetween) {
  const Tensor state = Tensor::zeros({5, 5}, DType::float64);
  const auto function = [&](In a, In b) {
    const Tensor product = matmul(a, b);
    assign(state, b);
    return Tensors{product + state};
  };
  EXPECT_THAT(fused(function), ElementsAre("matmul", "assign", "add"));
}

TEST(Fuse, LeavesWhatTheTargetDoesNotFuse) {
  EXPECT_THAT(fused([](In a, In b) { return Tensors{relu(a * b)}; }), ElementsAre("multiply", "relu"));
}

/// The tuned path's step for a function of two matrices, without its constants.
std::vector<std::string> chains(const std::function<Tensors(const Tensor&, const Tensor&)>& function) {
  Random random(1);
  const Tensors inputs{random_normal({5, 5}, random), random_normal({5, 5}, random)};
  const auto of_list = [&](const Tensors& in) { return function(in[0], in[1]); };
  Step step(cpu_device({.threads = 1}), of_list);
  const Tensors expected = Step(reference_device(), of_list).run(inputs);
  const Tensors actual = step.run(inputs);
  for (size_t index = 0; index < expected.size(); ++index)
    EXPECT_TRUE(holds(actual[index], values_of(expected[index]), 1e-5));
  std::vector<std::string> words = outline(step.plan(inputs).graph);
  std::erase(words, "fill");
  return words;
}

TEST(Fuse, MakesOneNodeOfAChain) {
  EXPECT_THAT(chains([](In a, In b) { return Tensors{1 - silu(a * 2 + b) * b}; }),
              ElementsAre("multiply+add+silu+multiply+subtract"));
  EXPECT_THAT(chains([](In a, In b) { return Tensors{where(a > b, a, 0)}; }), ElementsAre("greater+where"));
  EXPECT_THAT(chains([](In a, In b) { return Tensors{gelu(relu(matmul(a, b))) * a}; }),
              ElementsAre("matmul+relu", "gelu+multiply"));
}

TEST(Fuse, EndsAChainAtAJumpAndAtAValueThatIsReadElsewhere) {
  EXPECT_THAT(chains([](In a, In b) { return Tensors{tanh(a) > b}; }), ElementsAre("tanh", "greater"));
  const auto function = [](In a, In b) {
    const Tensor sum = a + b;
    return Tensors{exp(-sum), sum};
  };
  EXPECT_THAT(chains(function), ElementsAre("add", "negate+exp"));
}

TEST(Fuse, AChainReadsStateWhereItsStepsDid) {
  const Tensor state = Tensor::zeros({5, 5});
  const auto function = [&](In a, In b) {
    assign(state, a);
    const Tensor before = tanh(state);
    assign(state, b);
    return Tensors{before * state};
  };
  EXPECT_THAT(chains(function), ElementsAre("assign", "tanh", "assign", "multiply"));
}

TEST(Fuse, AChainWaitsForAnOperandUnlessThatHoldsMoreMemory) {
  EXPECT_THAT(chains([](In a, In b) {
                const Tensor early = tanh(a);
                return Tensors{early * max(matmul(a, b), 0)};
              }).back(),
              "tanh+multiply");
  EXPECT_THAT(chains([](In a, In b) {
                const Tensor early = a + b;
                return Tensors{early * max(matmul(a, b), 0)};
              }).back(),
              "multiply");
}

/// Of the first four columns.
Tensor turned(const Tensor& x, const Tensor& table, int64_t cut = 2) {
  const Tensor part = slice(x, 1, 0, 4);
  const Tensor angles = slice(table, 1, 1, 5);
  return part * cos(angles) + concat({-slice(part, 1, cut, 4), slice(part, 1, 0, cut)}, 1) * angles;
}

TEST(Fuse, MakesOneNodeOfARotaryEmbeddingAndOneOfItsGradient) {
  const auto nodes = chains([](In a, In b) { return gradients(sum(tanh(turned(a, b))), {a}); });
  EXPECT_THAT(nodes, Contains("rotary").Times(2));
  EXPECT_THAT(nodes, Not(Contains("negate")));
}

TEST(Fuse, LeavesWhatOnlyLooksLikeARotaryEmbedding) {
  const auto uneven = [](In a, In b) { return gradients(sum(tanh(turned(a, b, 1))), {a}); };
  EXPECT_THAT(chains(uneven), Not(Contains("rotary")));
  const Tensor state = Tensor::zeros({5, 4});
  const auto changed_between = [&](In a, In b) {
    const Tensor table = slice(b, 1, 0, 4);
    assign(state, table);
    const Tensor straight = state * table;
    assign(state, slice(a, 1, 0, 4));
    return Tensors{straight + concat({-slice(state, 1, 2, 4), slice(state, 1, 0, 2)}, 1) * table};
  };
  EXPECT_THAT(chains(changed_between), Not(Contains("rotary")));
}

TEST(Fuse, AFirstLayerTakesItsPoolingBothWays) {
  const auto function = [](const Tensors& in) {
    const Tensor maps = max_pool2d(relu(conv2d(in[0], in[1], in[2])), {.kernel = 2});
    return gradients(mse(maps, in[3]), {in[1], in[2]});
  };
  const Tensors inputs{sin(counting({2, 3, 6, 6})), cos(counting({4, 3, 3, 3})), sin(counting({4})),
                       cos(counting({2, 4, 2, 2}))};
  Step step(cpu_device({.threads = 1}), function);
  const Tensors expected = Step(reference_device(), function).run(inputs);
  const Tensors actual = step.run(inputs);
  for (size_t index = 0; index < expected.size(); ++index)
    EXPECT_TRUE(holds(actual[index], values_of(expected[index]), 1e-5));
  EXPECT_THAT(outline(step.plan(inputs).graph),
              ElementsAre("pooled_conv2d", "mse", "relu_grad", "sum_to", "pooled_conv2d_grad_weight"));
}

TEST(Fuse, ANormTakesItsActivationAndTheGradientOfSqueezeAndExcite) {
  const Tensor weight = Tensor::full({3}, 0.5);
  const Tensor running = Tensor::full({3}, 1);
  const Tensor x = sin(counting({2, 3, 4, 4}));
  const auto function = [&](const Tensors& in) {
    const Tensor maps = silu(batch_norm(in[0], weight, weight, running, running, {.training = false}));
    const Tensor excited = maps * sigmoid(avg_pool2d(maps, {.kernel = 4}));
    return gradients(mse(excited, in[1]), {in[0]});
  };
  Step step(cpu_device({.threads = 1}), function);
  const Tensors inputs{x, cos(x)};
  EXPECT_TRUE(holds(step.run(inputs)[0], values_of(Step(reference_device(), function).run(inputs)[0]), 1e-6));
  std::vector<std::string> words = outline(step.plan(inputs).graph);
  std::erase(words, "fill");
  EXPECT_THAT(words, ElementsAre("batch_norm+silu", "avg_pool", "sigmoid", "multiply", "mse",
                                 "sum_of_products", "sigmoid_grad+divide", "chained_batch_norm_grad"));
}

TEST(Fuse, ANormTakesAnActivationThatHasAConstant) {
  const Tensor weight = Tensor::full({3}, 0.5);
  const Tensor running = Tensor::full({3}, 1);
  const Tensor x = sin(counting({2, 3, 4, 4})) * 3;
  const auto function = [&](const Tensors& in) {
    const Tensor maps = batch_norm(in[0], weight, weight, running, running, {.training = false});
    return gradients(mse(clipped_relu(maps, 1), in[1]), {in[0]});
  };
  Step step(cpu_device({.threads = 1}), function);
  const Tensors inputs{x, cos(x)};
  EXPECT_TRUE(holds(step.run(inputs)[0], values_of(Step(reference_device(), function).run(inputs)[0]), 1e-6));
  std::vector<std::string> words = outline(step.plan(inputs).graph);
  std::erase(words, "fill");
  EXPECT_THAT(words, ElementsAre("batch_norm+clipped_relu", "mse", "chained_batch_norm_grad"));
}

TEST(Fuse, TheConstantsOfAGradientStayInTheBackwardPass) {
  Step step(cpu_device({.threads = 1}),
            [](const Tensors& in) { return gradients(sum(sqrt(exp(in[0]))), in); });
  const std::vector<Node> nodes = step.plan(Tensors{counting({2, 3})}).graph.nodes;
  EXPECT_FALSE(nodes.front().origin.is_gradient);
  EXPECT_TRUE(std::ranges::is_sorted(nodes, {}, [](const Node& node) { return node.origin.is_gradient; }));
}

TEST(Fuse, ANormsGradientTakesTheResidualSum) {
  const auto function = [](const Tensors& in) {
    return gradients(sum(sin(layer_norm(in[0], in[1], in[1]) + in[0])), {in[0]});
  };
  Step step(cpu_device({.threads = 1}), function);
  EXPECT_THAT(outline(step.plan(Tensors{counting({2, 3}), counting({3})}).graph),
              Contains("layer_norm_grad+add"));
}

TEST(Fuse, TakesAReluGradientBeforeSpreadingAPooledOne) {
  for (const PoolOptions& options : {PoolOptions{.kernel = 2}, {.kernel = 3, .stride = 2, .padding = 1}}) {
    const std::vector<std::string> nodes = fused({{2, 3, 6, 6}, {4, 3, 1, 1}}, [&](const Tensors& in) {
      return gradients(sum(tanh(conv2d(max_pool2d(relu(in[0]), options), in[1]))), {in[0]});
    });
    EXPECT_THAT(nodes, Contains("conv2d_grad_input+relu_grad"));
    EXPECT_EQ(nodes.back(), "max_pool_grad");
    EXPECT_THAT(nodes, Not(Contains("relu_grad")));
  }
}

TEST(Fuse, TurnsASmallCnnIntoTheseKernels) {
  const auto function = [](const Tensors& in) {
    const Tensor maps = max_pool2d(relu(conv2d(relu(conv2d(in[0], in[1])), in[2])), {.kernel = 2});
    return gradients(cross_entropy(linear(flatten(maps), in[3]), integers({2}, {0, 2})),
                     {in[1], in[2], in[3]});
  };
  EXPECT_THAT(fused({{2, 1, 8, 8}, {3, 1, 3, 3}, {4, 3, 3, 3}, {3, 16}}, function),
              ::testing::UnorderedElementsAreArray({"conv2d+relu", "conv2d+relu", "max_pool", "copy",
                                                    "matmul", "cross_entropy", "matmul+relu_grad", "matmul",
                                                    "copy", "max_pool_grad", "conv2d_grad_input+relu_grad",
                                                    "conv2d_grad_weight", "conv2d_grad_weight"}));
}

}  // namespace
}  // namespace plumb::test
