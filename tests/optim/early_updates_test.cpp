// The tuned CPU path updates each large weight as soon as it can. The library path updates all at the end.

#include <gmock/gmock.h>

#include "core/outline.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "plumb/optim/optimizer.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

constexpr int64_t layer_width = 192;
constexpr size_t layer_count = 4;

using LayersStep = std::function<Tensors(const Tensor& x, const Tensors& weights, const Optimizer&)>;

Tensor loss_of_layers(Tensor x, const Tensors& weights) {
  for (const Tensor& weight : weights) x = tanh(linear(x, weight));
  return sum(square(x));
}

Tensors minimize_layers(const Tensor& x, const Tensors& weights, const Optimizer& optimizer) {
  const Tensor loss = loss_of_layers(x, weights);
  optimizer.minimize(loss);
  return {loss};
}

/// Expects the same results and weights of both paths after three steps, and returns the tuned one's plan.
Plan plan_of_same_training(const LayersStep& function, const UpdateOptions& update = {}) {
  std::vector<Tensors> outcomes;
  std::optional<Plan> plan;
  for (const Kernels kernels : {Kernels::library, Kernels::tuned}) {
    Random random(1);
    Tensors weights(layer_count);
    for (Tensor& weight : weights) weight = random_normal({layer_width, layer_width}, random) / 14;
    const Tensors inputs{random_normal({5, layer_width}, random)};
    const Optimizer optimizer(weights, SgdOptions{.lr = 0.01, .momentum = 0.9}, update);
    Step step(cpu_device({.kernels = kernels, .threads = 2}),
              [&](const Tensors& in) { return function(in[0], weights, optimizer); });
    step.run(inputs);
    step.run(inputs);
    std::ranges::copy(weights, std::back_inserter(outcomes.emplace_back(step.run(inputs))));
    plan = step.plan(inputs);
  }
  for (size_t index = 0; index < outcomes[0].size(); ++index) {
    const std::vector<double> expected = values_of(outcomes[0][index]);
    EXPECT_TRUE(holds(outcomes[1][index], expected, 1e-5 * std::max(1.0, max_norm(expected)))) << index;
  }
  return *plan;
}

size_t parts_in(const Plan& plan) { return std::ranges::count(outline(plan.graph), "update_of_some"); }

TEST(EarlyUpdates, KeepOneGradientAtATime) {
  const Plan plan = plan_of_same_training(minimize_layers, {.schedule = {.warmup_steps = 4}});
  EXPECT_EQ(parts_in(plan), layer_count);
  const auto shared_bytes = [](const Kernel& kernel) {
    return kernel.workspace_bytes - kernel.thread_parts.total();
  };
  const size_t most_workspace = shared_bytes(std::ranges::max(plan.kernels, {}, shared_bytes));
  EXPECT_LT(plan.arena.thread_parts_offset - most_workspace, 2 * layer_width * layer_width * sizeof(float))
      << plan.text();
}

TEST(EarlyUpdates, WaitForTheNormOfAllGradients) {
  EXPECT_EQ(parts_in(plan_of_same_training(minimize_layers, {.clip_norm = 0.5})), 0);
}

TEST(EarlyUpdates, WaitForEveryUseOfASharedWeight) {
  const Plan plan = plan_of_same_training([](const Tensor& x, Tensors weights, const Optimizer& optimizer) {
    weights.insert(weights.begin(), transpose(weights.back(), 0, 1));
    return minimize_layers(x, weights, optimizer);
  });
  EXPECT_GT(parts_in(plan), 1);
  EXPECT_THAT(outline(plan.graph), ::testing::Not(::testing::Contains("copy")));
}

TEST(EarlyUpdates, LeaveWeightsForWhatReadsThemBeforeTheStep) {
  const Plan plan =
      plan_of_same_training([](const Tensor& x, const Tensors& weights, const Optimizer& optimizer) {
        const Tensors found = gradients(loss_of_layers(x, weights), weights);
        const Tensor before = linear(x, weights[2]);
        optimizer.apply(found);
        return Tensors{before, linear(x, weights[2]), found[3]};
      });
  EXPECT_GT(parts_in(plan), 1);
}

TEST(EarlyUpdates, KeepTheOrderOfTwoSteps) {
  const Plan plan = plan_of_same_training(
      [](const Tensor& x, const Tensors& weights, const Optimizer& optimizer) {
        const Tensors first = gradients(loss_of_layers(x, weights), weights);
        const Tensors second = gradients(loss_of_layers(cos(x), weights), weights);
        optimizer.apply(second);
        optimizer.apply(first);
        return Tensors{};
      },
      {.schedule = {.warmup_steps = 9}});
  EXPECT_GT(parts_in(plan), 1);
}

}  // namespace
}  // namespace plumb::test
