#include "plumb/optim/optimizer.h"

#include <cmath>
#include <gmock/gmock.h>

#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"

namespace plumb {
namespace {

using namespace ::testing;

class Optimizers : public TestWithParam<Kernels> {
 protected:
  /// One weight, starting at `weight`, after each replay of a step that is given those gradients in turn.
  std::vector<float> path(const OptimizerOptions& options, double weight,
                          const std::vector<double>& gradients, const UpdateOptions& update = {}) {
    const Tensor w = Tensor::full({1}, weight);
    const Optimizer optimizer({w}, options, update);
    auto step =
        compile(device_, [&](const Tensor& gradient) { return optimizer.minimize(sum(w * gradient)); });
    std::vector<float> weights;
    for (const double gradient : gradients) {
      step(Tensor::full({1}, gradient));
      weights.push_back(w.to_vector()[0]);
    }
    return weights;
  }

  /// The rate of each of the first steps.
  std::vector<float> rates(const Schedule& schedule, int steps) {
    std::vector<float> moves =
        path(SgdOptions{.lr = 1}, 0, std::vector<double>(steps, -1), {.schedule = schedule});
    for (int i = steps - 1; i > 0; --i) moves[i] -= moves[i - 1];
    return moves;
  }

  static auto near(const std::vector<double>& expected) {
    return Pointwise(FloatNear(2e-6), std::vector<float>(expected.begin(), expected.end()));
  }

  std::shared_ptr<Device> device_ = cpu_device({.kernels = GetParam(), .threads = 1});
};
INSTANTIATE_TEST_SUITE_P(OnBothPaths, Optimizers, Values(Kernels::tuned, Kernels::library));

TEST_P(Optimizers, Sgd) {
  EXPECT_THAT(path(SgdOptions{.lr = 0.5, .weight_decay = 0.5}, 2, {1, 1}), near({1, 0.25}));
  EXPECT_THAT(path(SgdOptions{.lr = 0.5, .weight_decay = 0.5, .maximize = true}, 4, {1}), near({3.5}));
  // The buffer is 2, with no dampening at first, and then 0.5 * 2 + 0.25 * 4.
  EXPECT_THAT(path(SgdOptions{.lr = 1, .momentum = 0.5, .dampening = 0.75}, 0, {2, 4}), near({-2, -4}));
  // The buffer is 2, then 5, and the moves are 2 + 1 and 4 + 2.5.
  EXPECT_THAT(path(SgdOptions{.lr = 1, .momentum = 0.5, .nesterov = true}, 0, {2, 4}), near({-3, -9.5}));
}

TEST_P(Optimizers, AdamCountsItsStepsAcrossReplays) {
  EXPECT_NEAR(path(AdamOptions{}, 0, std::vector<double>(10, 1)).back(), -0.01, 1e-7);
}

TEST_P(Optimizers, AdamLeavesAWeightWithNoGradient) {
  EXPECT_THAT(path(AdamOptions{}, -2, {0, 0}), ElementsAre(-2, -2));
}

TEST_P(Optimizers, Adam) {
  // The moments are 1 and 1, then 0.5 and 0.75, and their second corrections 0.75 and 0.4375.
  AdamOptions options{.lr = 1, .betas = {0.5, 0.75}, .eps = 0};
  EXPECT_THAT(path(options, 0, {2, 0}), near({-1, -1 - 0.5 / 0.75 / std::sqrt(0.75 / 0.4375)}));
  options.amsgrad = true;
  EXPECT_THAT(path(options, 0, {2, 0}), near({-1, -1 - 0.5 / 0.75 / std::sqrt(1 / 0.4375)}));
  EXPECT_THAT(path(AdamOptions{.lr = 1, .eps = 1, .maximize = true}, 0, {3}), near({0.75}));
}

TEST_P(Optimizers, AdamAddsDecayToTheGradientAndAdamWShrinksTheWeight) {
  EXPECT_THAT(path(AdamOptions{.lr = 0.1, .weight_decay = 0.01}, 2, {0}), near({1.9}));
  EXPECT_THAT(path(AdamWOptions{.lr = 0.1}, 2, {0}), near({1.998}));
}

TEST_P(Optimizers, RmsProp) {
  EXPECT_THAT(path(RmsPropOptions{}, 0, {5}), near({-0.1}));
  // The mean square is 1, then 1.75, and the mean gradient 0.5.
  EXPECT_THAT(path(RmsPropOptions{.lr = 1, .alpha = 0.75, .eps = 0, .momentum = 0.5}, 0, {2, 2}),
              near({-2, -3 - 2 / std::sqrt(1.75)}));
  EXPECT_THAT(path(RmsPropOptions{.lr = 1, .alpha = 0.75, .eps = 0, .centered = true}, 0, {2}),
              near({-2 / std::sqrt(0.75)}));
}

TEST_P(Optimizers, ClipsByTheJointNorm) {
  const DeviceScope scope(device_);
  const Tensor a = Tensor::zeros({1}), b = Tensor::zeros({2});
  const SGD sgd({a, b}, {.lr = 1, .maximize = true}, {.clip_norm = 1});
  sgd.apply({Tensor::full({1}, 3), Tensor::from<float>({2}, {0, 4})});
  EXPECT_THAT(a.to_vector(), near({0.6}));
  EXPECT_THAT(b.to_vector(), near({0, 0.8}));
  EXPECT_THAT(path(SgdOptions{.lr = 1}, 0, {0.5, 4}, {.clip_norm = 2}), near({-0.5, -2.5}));
}

TEST_P(Optimizers, SchedulesMoveTheRateBetweenReplays) {
  EXPECT_THAT(rates({.warmup_steps = 4}, 5), near({0.25, 0.5, 0.75, 1, 1}));
  EXPECT_THAT(rates({.kind = Schedule::step, .step_size = 2, .gamma = 0.5}, 5), near({1, 1, 0.5, 0.5, 0.25}));
  EXPECT_THAT(rates({.kind = Schedule::cosine, .warmup_steps = 2, .total_steps = 5, .final_factor = 0.2}, 7),
              near({0.5, 1, 1, 0.8, 0.4, 0.2, 0.2}));
  const Schedule one_cycle{.kind = Schedule::one_cycle,
                           .total_steps = 6,
                           .pct_start = 0.5,
                           .div_factor = 2.5,
                           .final_div_factor = 2};
  EXPECT_THAT(rates(one_cycle, 7), near({0.4, 0.7, 1, 0.8, 0.4, 0.2, 0.2}));
}

TEST_P(Optimizers, ACompiledStepSeesANewRate) {
  const Tensor w = Tensor::zeros({1});
  const SGD sgd({w}, {.lr = 1}, {.schedule = {.kind = Schedule::step, .step_size = 2, .gamma = 0.5}});
  auto step = compile(device_, [&](const Tensor& x) { return sgd.minimize(sum(w * x)); });
  step(Tensor::full({1}, 1));
  sgd.set_rate(0.25);
  step(Tensor::full({1}, 1));
  EXPECT_EQ(w.item(), -1.25);
  EXPECT_EQ(sgd.steps_taken(), 2);
  EXPECT_EQ(sgd.rate(), 0.125);
}

TEST(OptimizerInput, NamesTheOptionThatIsOutOfRange) {
  const std::vector<std::pair<OptimizerOptions, std::string>> cases{
      {AdamOptions{.lr = -1}, "\"lr\""},
      {AdamOptions{.lr = NAN}, "\"lr\""},
      {AdamOptions{.betas = {0.9, 1}}, "\"betas\""},
      {AdamWOptions{.eps = -1}, "\"eps\""},
      {AdamWOptions{.weight_decay = 1e300}, "\"weight_decay\""},
      {SgdOptions{.nesterov = true}, "\"momentum\""},
      {SgdOptions{.momentum = 0.9, .dampening = 0.1, .nesterov = true}, "\"dampening\""},
      {RmsPropOptions{.alpha = 2}, "\"alpha\""}};
  const Tensors parameters{Tensor::zeros({1})};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { Optimizer(parameters, bad.first); }, ThrowsMessage<InputError>(HasSubstr(bad.second)));
  }
  EXPECT_THROW(Adam(parameters, {}, {.clip_norm = 0}), InputError);
  EXPECT_THROW(Adam(parameters, {}, {.schedule = {.kind = Schedule::cosine}}), InputError);
  EXPECT_THROW(Adam(parameters).set_rate(-1), InputError);
}

TEST(OptimizerInput, RefusesWrongParametersAndGradients) {
  const Tensor w = Tensor::zeros({2});
  EXPECT_THROW(Adam(Tensors{}), InputError);
  EXPECT_THROW(Adam({w, w}), InputError);
  EXPECT_THROW(Adam({Tensor::zeros({2}, DType::int64)}), InputError);
  const Adam adam({w});
  EXPECT_THROW(adam.apply({}), InputError);
  EXPECT_THROW(adam.apply({Tensor::zeros({3})}), InputError);
  EXPECT_EQ(adam.steps_taken(), 0);
}

}  // namespace
}  // namespace plumb
