#include "plumb/plumb.h"
#include "support/tensors.h"

// A parameter with no gradient is left as PyTorch leaves it.

namespace plumb::test {
namespace {

/// A trunk and two heads, of sizes that leave padding in the optimiser's slots.
struct TwoHeads {
  Tensor loss(int head) const { return (sum(square(trunk - 1)) + sum(square(heads[head] + 2))) / 64; }
  Tensors parameters() const { return {heads[0], trunk, heads[1]}; }

  Tensor trunk = counting({3});
  Tensors heads{counting({17}), counting({1, 2, 2, 2})};
};

enum class Route : uint8_t { minimize, accumulate, apply };
using IdleCase = std::tuple<OptimizerOptions, Route, Precision>;

class IdleParameters : public ::testing::TestWithParam<IdleCase> {};
INSTANTIATE_TEST_SUITE_P(
    , IdleParameters,
    ::testing::Combine(::testing::Values(AdamWOptions{.lr = 0.1, .weight_decay = 0.5, .amsgrad = true},
                                         SgdOptions{.lr = 0.1, .weight_decay = 0.5},
                                         SgdOptions{.lr = 0.1, .momentum = 0.9, .dampening = 0.5},
                                         RmsPropOptions{
                                             .weight_decay = 0.1, .momentum = 0.5, .centered = true}),
                       ::testing::Values(Route::minimize, Route::accumulate, Route::apply),
                       ::testing::Values(Precision::fp32, Precision::mixed_fp16)));

TEST_P(IdleParameters, MoveAsIfEachHadAnOptimizerOfItsOwn) {
  const auto& [options, route, precision] = GetParam();
  const auto device = cpu_device({.threads = 1});
  const TwoHeads model, apart;
  const Optimizer optimizer(model.parameters(), options);
  // Turn 2 trains both heads. It is compiled before any step has left one out.
  const auto train = [&, route = route](int turn) {
    const Tensor loss = turn == 2 ? model.loss(0) + model.loss(1) : model.loss(turn);
    if (route == Route::minimize) optimizer.minimize(loss);
    if (route == Route::accumulate) optimizer.accumulate(loss);
    if (route == Route::apply) optimizer.apply(gradients_if_used(loss, model.parameters()));
  };
  std::vector<Step> steps;
  for (const int turn : {0, 1, 2}) steps.push_back(compile(device, [&, turn] { train(turn); }, {precision}));
  auto update = compile(device, [&] { optimizer.step(); }, {precision});
  std::vector<Optimizer> own;
  for (const Tensor& parameter : apart.parameters()) own.emplace_back(Tensors{parameter}, options);

  for (const int turn : {2, 0, 0, 2, 1, 0, 1, 2}) {
    steps[turn].run({});
    if (route == Route::accumulate) update();
    own[1].apply({(apart.trunk - 1) / (turn == 2 ? 16 : 32)});
    if (turn != 1) own[0].apply({(apart.heads[0] + 2) / 32});
    if (turn != 0) own[2].apply({(apart.heads[1] + 2) / 32});
    for (size_t i = 0; i < own.size(); ++i)
      ASSERT_TRUE(holds(model.parameters()[i], values_of(apart.parameters()[i]), 1e-5)) << turn << ' ' << i;
  }
  EXPECT_EQ(optimizer.steps_taken(), 8);
}

TEST(IdleParameter, TwoHeadsInOneStepEndWherePyTorchsDo) {
  const Tensor a = floats({1}, {1}), b = floats({1}, {2});
  const AdamW adam({a, b}, {.lr = 0.1, .weight_decay = 0.5});
  auto step = compile(cpu_device(), [&] {
    adam.minimize(sum(square(a * b)));
    adam.minimize(sum(square(a) * detach(b)));
    adam.minimize(sum(square(b) * (a > 0)));
    adam.minimize(sum(square(a)));
  });
  step();
  step();
  EXPECT_TRUE(holds(concat({a, b}, 0), {0.30457181, 1.27756997}, 1e-6));
}

TEST(IdleParameter, AWholeGroupMayBeOne) {
  const Tensor a = floats({1}, {1}), b = floats({1}, {1});
  const AdamW adam({{.parameters = {a}}, {.parameters = {b}}}, {.lr = 0.1, .weight_decay = 0},
                   {.clip_norm = 1});
  for (int turn = 0; turn < 3; ++turn) adam.apply({floats({1}, {5}), Tensor()});
  adam.apply({Tensor(), floats({1}, {5})});
  EXPECT_TRUE(holds(concat({a, b}, 0), {0.7, 0.9}, 1e-6));
}

TEST(IdleParameter, AStepThatOverflowsCountsForNone) {
  for (const bool accumulates : {false, true}) {
    const Tensor a = floats({1}, {1}), b = floats({1}, {1});
    const Adam adam({a, b}, {.lr = 0.1});
    auto step = compile(cpu_device(),
                        [&](const Tensor& x) {
                          if (!accumulates) return static_cast<void>(adam.minimize(sum(a * x)));
                          adam.accumulate(sum(a * x));
                          adam.step();
                        },
                        {Precision::mixed_fp16});
    step(floats({1}, {infinity}));
    step(floats({1}, {0.25}));
    EXPECT_TRUE(holds(concat({a, b}, 0), {0.9, 1}, 1e-6));
    EXPECT_EQ(adam.steps_taken(), 1);
    EXPECT_EQ(adam.loss_scale().skipped_steps, 1);
  }
}

TEST(IdleParameter, ZeroGradDropsWhatWasAccumulated) {
  const Tensor w = floats({1}, {1});
  const SGD sgd({w}, {.lr = 1, .weight_decay = 0.5});
  auto clear = compile(cpu_device(), [&] { sgd.zero_grad(); });
  auto add = compile(cpu_device(), [&](const Tensor& x) { sgd.accumulate(sum(w * x)); });
  clear();
  add(floats({1}, {3}));
  clear();
  sgd.step();
  EXPECT_EQ(w.item(), 1);
  EXPECT_EQ(sgd.steps_taken(), 0);
  add(floats({1}, {3}));
  sgd.zero_grad();
  add(floats({1}, {4}));
  sgd.step();
  EXPECT_EQ(w.item(), -3.5);
}

}  // namespace
}  // namespace plumb::test
