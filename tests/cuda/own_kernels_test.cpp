#include "cuda/code/walk.h"
#include "cuda/on_double.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/layers/layers.h"
#include "plumb/optim/steps.h"
#include "support/tensors.h"

// What the op cases cannot show of our own kernels.

namespace plumb::test {
namespace {

class OwnKernels : public OnDouble {
 protected:
  Tensors run(const StepFunction& function, const Tensors& inputs) {
    return Step(device_, function).run(inputs);
  }

  /// In a warm step.
  int launches_of(const StepFunction& function, const Tensors& inputs) {
    Step step(device_, function);
    step.run(inputs);
    static int launches = 0;
    gpu::machine().runtime.cudaLaunchKernel = [](auto... arguments) {
      ++launches;
      return intact.runtime.cudaLaunchKernel(arguments...);
    };
    launches = 0;
    step.run(inputs);
    return launches;
  }

 private:
  std::shared_ptr<Device> device_ = cuda_device({.graphs = false});
};

Tensor normalize_batch(const Tensor& x) {
  const Shape channels{x.shape()[1]};
  return batch_norm(x, Tensor::full(channels, 1), Tensor::zeros(channels), Tensor::zeros(channels),
                    Tensor::zeros(channels), {.training = true});
}

TEST(Divisor, IsExactPast32Bits) {
  constexpr int64_t largest = std::numeric_limits<int64_t>::max();
  for (const int64_t value :
       {1L, 2L, 3L, 7L, 641L, (1L << 31) - 1, 1L << 32, (1L << 32) + 1, Shape::max_values - 1}) {
    for (const int64_t number : {0L, value - 1, value, 1L << 31, (value << 22) - 1, value << 22, largest}) {
      const auto [quotient, remainder] = cuda::Divisor(value).divide(number);
      EXPECT_EQ(quotient, number / value) << number << " / " << value;
      EXPECT_EQ(remainder, number % value) << number << " % " << value;
    }
  }
}

// In these two the step computes its indices, so the host cannot refuse them.

TEST_F(OwnKernels, AnIdOutOfRangeGivesNanAndNoGradient) {
  const Tensors results = run(
      [](const Tensors& in) {
        const Tensor y = embedding(in[0] + 1, in[1]);
        return Tensors{y, gradients(sum(y), {in[1]})[0]};
      },
      {integers({4}, {-2, 0, 1, 1L << 32}), floats({2, 1}, {5, 7})});
  EXPECT_TRUE(holds(results[0], {not_a_number, 7, not_a_number, not_a_number}));
  EXPECT_TRUE(holds(results[1], {0, 1}));
}

TEST_F(OwnKernels, ALabelOutOfRangeGivesNan) {
  const auto classify = [](const Tensors& in) { return Tensors{cross_entropy(in[0], in[1] + 1)}; };
  for (const int64_t label : {-2L, 2L, 1L << 32})
    EXPECT_TRUE(std::isnan(run(classify, {Tensor::zeros({2, 3}), integers({2}, {0, label})})[0].item()))
        << label;
}

TEST_F(OwnKernels, AnOutlierInTheFirstRowDoesNotSpoilTheVariance) {
  constexpr int64_t rows = 40000;
  std::vector<float> values(rows);
  values[0] = 1234.567F;
  const Tensors results =
      run([](const Tensors& in) { return Tensors{normalize_batch(in[0])}; }, {floats({rows, 1}, values)});
  EXPECT_NEAR(values_of(results[0])[0], std::sqrt(rows - 1), 1e-3);
}

TEST_F(OwnKernels, SmallSumsAndLossesTakeOneLaunch) {
  const Tensor x = Tensor::zeros({128, 100});
  const Tensor labels = integers({128}, std::vector<int64_t>(128));
  EXPECT_EQ(launches_of([](const Tensors& in) { return Tensors{sum_to(in[0], {100})}; }, {x}), 1);
  EXPECT_EQ(launches_of([](const Tensors& in) { return Tensors{cross_entropy(in[0], in[1])}; }, {x, labels}),
            1);
  EXPECT_EQ(launches_of([](const Tensors& in) { return Tensors{mse(in[0], in[1])}; }, {x, x}), 1);
}

TEST_F(OwnKernels, ClassesThatAreInnermostAreReadInPlace) {
  const auto loss_and_gradient = [](int class_axis) {
    return [=](const Tensors& in) {
      const Tensor loss = cross_entropy(transpose(in[0], 1, class_axis), in[1]);
      return Tensors{loss, gradients(loss, {in[0]})[0]};
    };
  };
  const auto labels = [](const Shape& shape) { return Tensor::zeros(shape, DType::int64); };
  EXPECT_EQ(launches_of(loss_and_gradient(1), {Tensor::zeros({2, 5, 3, 4}), labels({2, 3, 4})}), 1);
  EXPECT_EQ(launches_of(loss_and_gradient(2), {Tensor::zeros({2, 3, 5}), labels({2, 3})}), 1);
  EXPECT_EQ(launches_of(loss_and_gradient(2), {Tensor::zeros({4, 30, 500}), labels({4, 30})}), 2);
}

TEST_F(OwnKernels, CountingLabelsAddsALaunchOnlyToAStepThatMayBeSkipped) {
  const Linear model(4, 3);
  const Batch batch{Tensor::zeros({8, 4}), Tensor::zeros({8}, DType::int64)};
  for (const Precision precision : {Precision::fp32, Precision::mixed_fp16}) {
    const auto nodes_with = [&](const LossFunction& loss) {
      TrainingStep step(cuda_device(), model, loss, SGD(model.parameters()), {precision});
      return step.plan(step_inputs(batch)).graph.nodes.size();
    };
    // A step that may be skipped has to leave the labels' weight out of its total too.
    const size_t for_skipping = precision == Precision::mixed_fp16 ? 1 : 0;
    EXPECT_LE(nodes_with(cross_entropy),
              nodes_with(CrossEntropyLoss({.ignore_index = std::nullopt})) + for_skipping);
  }
}

TEST_F(OwnKernels, BatchNormWithItsEpilogueTakesAtMostTwoLaunches) {
  const auto block = [](const Tensors& in) { return Tensors{relu(normalize_batch(in[0]))}; };
  EXPECT_EQ(launches_of(block, {Tensor::zeros({128, 64})}), 1);
  EXPECT_EQ(launches_of(block, {Tensor::zeros({8, 16, 32, 32})}), 2);
}

}  // namespace
}  // namespace plumb::test
