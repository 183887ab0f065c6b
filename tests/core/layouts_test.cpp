#include <algorithm>
#include <gmock/gmock.h>
#include <numeric>

#include "core/outline.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"
#include "verify/node_run.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;

Graph laid_out(const std::vector<Shape>& shapes, const StepFunction& function) {
  Types types;
  for (const Shape& shape : shapes) types.push_back({shape, DType::float32});
  return make_plan(trace(function, types), *reference_device()).graph;
}

Tensor random_view(const Tensor& x, Random& random) {
  const Shape& shape = x.shape();
  const auto axis = static_cast<int>(random.below(shape.rank()));
  const int64_t begin = random.below(shape[axis]);
  switch (random.below(7)) {
    case 0:
      return transpose(x, axis, static_cast<int>(random.below(shape.rank())));
    case 1:
      return slice(x, axis, begin, begin + 1 + random.below(shape[axis] - begin));
    case 2:
      return shape[axis] == 1 && shape.count() < 300 ? broadcast_to(x, shape.with(axis, 3)) : tanh(x);
    case 3:
      return shape.count() < 300 ? concat({slice(x, axis, 0, 1), sin(x)}, axis) : sum(x, {axis}, true);
    case 4:
      return x * sum(x, {axis}, true) * 0.1;
    case 5:
      return shape.rank() > 1 && shape[-2] < 20 ? tanh(matmul(x, transpose(x, -1, -2))) : x;
    default: {
      std::vector<int64_t> sizes(random.below(5) + 1, -1);
      int64_t left = shape.count();
      for (size_t index = 1; index < sizes.size(); ++index) {
        sizes[index] = std::gcd(left, 1 + random.below(6));
        left /= sizes[index];
      }
      return reshape(x, sizes);
    }
  }
}

/// The reference reads any strides, so it would not notice.
void expect_one_order(const Node& node) {
  const Value& result = node.outputs[0];
  for (const Value& input : node.inputs) {
    for (int a = 0; input.shape.rank() == result.shape.rank() && a < result.shape.rank(); ++a) {
      for (int b = 0; b < a; ++b) {
        if (std::min({input.shape[a], input.shape[b], result.shape[a], result.shape[b]}) == 1) continue;
        EXPECT_EQ(input.strides()[a] < input.strides()[b], result.strides()[a] < result.strides()[b])
            << node.text();
      }
    }
  }
}

TEST(Layouts, AStackLiesWhereItsPermutationNeedsNoCopy) {
  const Graph graph = laid_out({{2, 5, 12}}, [](const Tensors& in) {
    const Tensor heads = permute(reshape(in[0], {1, 2, 5, 3, 4}), {0, 1, 3, 2, 4});
    const Tensor stack = concat({sin(heads), cos(heads)}, 0);
    return Tensors{tanh(reshape(permute(stack, {1, 3, 0, 2, 4}), {10, 24}))};
  });
  EXPECT_THAT(outline(graph), ElementsAre("sin", "cos", "concat", "tanh"));
}

TEST(Layouts, PartsOfSize1DoNotHideTheOrderOfTheOthers) {
  const Graph graph = laid_out({{2, 60}}, [](const Tensors& in) {
    const Tensor maps = reshape(in[0], {2, 3, 4, 5});
    return Tensors{concat({slice(maps, 1, 0, 1), slice(maps, 1, 2, 3)}, 1),
                   concat({slice(maps, 1, 0, 1), maps}, 1)};
  });
  for (const Node& node : graph.nodes) {
    if (node.op.layout() == Layout::same_order) expect_one_order(node);
  }
}

TEST(Layouts, RandomViewsGiveWhatCopiesWould) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const StepFunction function = [=](const Tensors& in) {
      Random random(seed);
      Tensor x = in[0];
      for (int count = 0; count < 8; ++count) x = random_view(x, random);
      return Tensors{x, gradients(sum(sin(x)), in)[0]};
    };
    Random random(seed);
    const Tensors inputs{random_normal({2, 3, 4, 6}, random).to(DType::float64)};
    Step step(reference_device(), function);
    const Tensors found = step.run(inputs);
    for (const Node& node : step.plan(inputs).graph.nodes) {
      if (node.op.layout() == Layout::same_order) expect_one_order(node);
    }

    // Without the pass, each view op's own reference copies.
    const Graph plain = prune(trace(function, {inputs[0].type()}));
    for (const verify::NodeRun& run : verify::run_references(plain, inputs)) {
      for (size_t index = 0; index < found.size(); ++index) {
        if (run.node.outputs[0].id != plain.outputs[index].id) continue;
        EXPECT_THAT(found[index].to_vector<double>(),
                    ::testing::Pointwise(::testing::DoubleNear(1e-9), run.outputs[0].to_vector<double>()))
            << "seed " << seed;
      }
    }
  }
}

TEST(Layouts, ProductsReadViewsWhereTheyLie) {
  const Graph graph = laid_out({{7, 24}}, [](const Tensors& in) {
    const Tensors heads = unbind(permute(reshape(in[0], {7, 2, 3, 4}), {1, 2, 0, 3}));
    return Tensors{matmul(heads[0], transpose(heads[1], 1, 2))};
  });
  EXPECT_THAT(outline(graph), ElementsAre("batched_matmul"));
}

TEST(Layouts, APointwiseBlockBetweenConvolutionsCopiesNothing) {
  const Graph graph = laid_out({{2, 4, 5, 5}, {4, 4, 1, 1}, {4, 4}, {4}}, [](const Tensors& in) {
    const Tensor pixels = permute(conv2d(in[0], in[1]), {0, 2, 3, 1});
    const Tensor mixed = linear(layer_norm(pixels, in[3], in[3]), in[2]);
    return gradients(sum(conv2d(permute(mixed, {0, 3, 1, 2}), in[1])), {in[1]});
  });
  // That of the loss's gradient, which a convolution cannot read as one repeated value.
  EXPECT_THAT(outline(graph), ::testing::Contains("copy").Times(1));
}

TEST(Layouts, AViewOfStateKeepsTheValuesItWasMadeFrom) {
  const Tensor state = Tensor::from<float>({2, 2}, {1, 2, 3, 4});
  auto step = compile(reference_device(), [&] {
    const Tensor row = select(state, 0, 0);
    assign(state, transpose(state, 0, 1));
    return Tensors{row * 1.5, select(state, 0, 0)};
  });
  const Tensors results = step();
  EXPECT_THAT(results[0].to_vector(), ElementsAre(1.5, 3));
  EXPECT_THAT(results[1].to_vector(), ElementsAre(1, 3));
  EXPECT_THAT(state.to_vector(), ElementsAre(1, 3, 2, 4));
}

TEST(Layouts, TheGradientOfEverySelectMovesEachValueAFewTimes) {
  const auto values_made = [](int64_t steps) {
    const Graph graph = laid_out({{4, steps, 8}}, [](const Tensors& in) {
      Tensor state = constant({{4, 8}, DType::float32}, 0);
      for (const Tensor& x : unbind(in[0], 1)) state = tanh(state + x);
      return gradients(sum(state), in);
    });
    int64_t total = 0;
    for (const Node& node : graph.nodes) total += node.outputs[0].shape.count();
    return total;
  };
  EXPECT_LE(values_made(200), 10 * values_made(20));
}

TEST(Layouts, ShiftedLabelsAreCheckedBeforeAnythingRuns) {
  const Tensor calls = Tensor::zeros({});
  auto step = compile(reference_device(), [&](const Tensor& ids) {
    assign(calls, calls + 1);
    return cross_entropy(constant({{2, 4, 2}, DType::float32}, 0), slice(ids, 1, 1, 3));
  });
  EXPECT_TRUE(refuses([&] { step(integers({2, 3}, {0, 1, 2, 0, 1, 99})); }, {"label 99 in row 1"}));
  EXPECT_EQ(calls.item(), 0);
  // That one is not read.
  step(integers({2, 3}, {99, 1, 2, 0, 1, 2}));
  EXPECT_EQ(calls.item(), 1);
}

TEST(Layouts, SizesAndPlacesMayCountFromTheEnd) {
  const Tensor x = counting({2, 6});
  EXPECT_EQ(reshape(x, {3, -1, 2}).shape(), (Shape{3, 2, 2}));
  EXPECT_EQ(slice(x, 1, -3, -1).to_vector(), slice(x, 1, 3, 5).to_vector());
  EXPECT_EQ(split(x, 4, 1).at(1).to_vector(), slice(x, 1, 4, 6).to_vector());
  EXPECT_THROW(reshape(x, {5, -1}), InputError);
  EXPECT_THROW(reshape(x, {-1, -1}), InputError);
  EXPECT_THROW(split_with_sizes(x, {2, 3}, 1), InputError);
}

}  // namespace
}  // namespace plumb::test
