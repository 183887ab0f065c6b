#include <gmock/gmock.h>

#include "core/outline.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;

/// Runs it twice on the CPU.
std::vector<std::string> simplified(const StepFunction& function, const Tensors& inputs,
                                    Precision precision = Precision::fp32) {
  Step step(cpu_device({.threads = 1}), function, {precision});
  step.run(inputs);
  step.run(inputs);
  return outline(step.plan(inputs).graph);
}

TEST(Simplify, MakesOneNodeOfACounterOrATotal) {
  const Tensor count = Tensor::zeros({}, DType::int64);
  const Tensor total = Tensor::zeros({});
  const auto function = [&](const Tensors& in) {
    assign(count, count + 3);
    assign(total, total + in[0] * 64);
    return Tensors{};
  };
  EXPECT_THAT(simplified(function, {floats({}, {0.5})}), ElementsAre("accumulate", "accumulate"));
  EXPECT_EQ(count.item(), 6);
  EXPECT_EQ(total.item(), 64);
}

TEST(Simplify, LeavesASumWhoseOperandChangesBeforeItIsAssigned) {
  const Tensor total = Tensor::zeros({});
  const Tensor term = Tensor::full({}, 1);
  const auto function = [&](const Tensors& in) {
    const Tensor sum = total + term;
    assign(term, in[0]);
    assign(total, sum);
    return Tensors{};
  };
  EXPECT_THAT(simplified(function, {floats({}, {10})}), ElementsAre("add", "assign", "assign"));
  EXPECT_EQ(total.item(), 11);
}

TEST(Simplify, LetsALossWriteItsGradientInAnyPrecision) {
  const auto function = [](const Tensors& in) {
    return gradients(mse(matmul(in[0], in[1]), in[2]), {in[1]});
  };
  const Tensors inputs(3, Tensor::full({2, 2}, 1));
  EXPECT_THAT(simplified(function, inputs), ElementsAre("matmul", "mse", "matmul"));
  EXPECT_THAT(simplified(function, inputs, Precision::mixed_bf16),
              ElementsAre("cast", "matmul", "mse", "matmul", "cast"));
}

TEST(Simplify, TakesATransposeIntoTheProductBeforeIt) {
  const auto function = [](const Tensors& in) { return Tensors{transpose(matmul(in[0], in[1]), 1, 2)}; };
  const Tensors inputs{floats({1, 2, 2}, {1, 2, 3, 4}), floats({1, 2, 3}, {1, 0, 1, 0, 1, 1})};
  EXPECT_THAT(simplified(function, inputs), ElementsAre("batched_matmul"));
  EXPECT_TRUE(holds(Step(cpu_device({.threads = 1}), function).run(inputs)[0], {1, 3, 2, 4, 3, 7}));
}

TEST(Simplify, TakesATransposeIntoAProductOfMatricesUnlessItHasABias) {
  const Tensors inputs{floats({2, 2}, {1, 2, 3, 4}), floats({3, 2}, {1, 0, 0, 1, 1, 1}),
                       floats({3}, {0, 0, 10})};
  const auto plain = [](const Tensors& in) { return Tensors{transpose(linear(in[0], in[1]), 0, 1)}; };
  EXPECT_THAT(simplified(plain, inputs), ElementsAre("matmul"));
  EXPECT_TRUE(holds(Step(cpu_device({.threads = 1}), plain).run(inputs)[0], {1, 3, 2, 4, 3, 7}));
  const auto biased = [](const Tensors& in) { return Tensors{transpose(linear(in[0], in[1], in[2]), 0, 1)}; };
  EXPECT_TRUE(holds(Step(cpu_device({.threads = 1}), biased).run(inputs)[0], {1, 3, 2, 4, 13, 17}));
}

TEST(Simplify, KeepsAProductWithOneThatCopiesState) {
  const Tensor state = Tensor::full({2}, 5);
  Step step(cpu_device({.threads = 1}), [&](const Tensors& in) {
    const Tensor before = state * 1;
    assign(state, in[0]);
    return Tensors{before};
  });
  EXPECT_TRUE(holds(step.run(Tensors{Tensor::zeros({2})})[0], {5, 5}));
}

}  // namespace
}  // namespace plumb::test
