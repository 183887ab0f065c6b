#include <thread>

#include "plumb/models/build.h"
#include "plumb/models/workload_file.h"
#include "plumb/plumb.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

Sequential network() {
  default_random() = Random(1);
  return Sequential(Named("body", Linear(3, 4)), Tanh(), Named("head", Linear(4, 2)));
}

Tensor inputs(int64_t rows, uint64_t seed) {
  Random random(seed);
  return plumb::random_normal({rows, 3}, 1, random);
}

TEST(ParameterGroups, EachHasItsOwnRateAndDecayAndFollowsSetRate) {
  const Tensor a = floats({1}, {1}), b = floats({1}, {1});
  const SGD sgd({{.parameters = {a}}, {.parameters = {b}, .lr_scale = 0.5, .weight_decay = 0}},
                {.lr = 0.1, .weight_decay = 1});
  auto step = compile(cpu_device(), [&] { sgd.minimize(sum(a + b)); });
  step();
  EXPECT_TRUE(holds(concat({a, b}, 0), {0.8, 0.95}, 1e-6));
  sgd.set_rate(0.2);
  step();
  EXPECT_TRUE(holds(concat({a, b}, 0), {0.44, 0.85}, 1e-6));
  EXPECT_TRUE(refuses([&] { SGD({{.parameters = {a}}, {.parameters = {a}}}); }, {"listed twice"}));
}

TEST(Freezing, LeavesAPartAloneAndSkipsItsGradients) {
  Sequential model = network();
  const Batch batch{inputs(5, 1), integers({5}, {0, 1, 0, 1, 1})};
  const double all_flops =
      TrainingStep(cpu_device(), model, cross_entropy, AdamW(model.parameters())).flops(batch);
  model.freeze("body");
  TrainingStep step(cpu_device(), model, cross_entropy, AdamW(model.parameters()));
  step(batch);
  EXPECT_LT(step.flops(batch), all_flops);
  for (const auto& [name, before] : network().state_dict())
    EXPECT_EQ(same_bits(model.state_dict().at(name), before), name.starts_with("body")) << name;

  model.unfreeze();
  EXPECT_EQ(model.parameters().size(), 4);
  EXPECT_TRUE(refuses([&] { model.freeze("bod"); }, {"\"bod\"", "body.weight"}));
}

TEST(Loading, CanLeaveOutANewHead) {
  const Sequential model(Named("body", Linear(3, 4)), Named("head", Linear(4, 7)));
  const TensorMap saved = network().state_dict();
  EXPECT_TRUE(refuses([&] { model.load_state_dict(saved); }, {"head.weight"}));
  model.load_state_dict(saved, {.except = {"head"}});
  EXPECT_TRUE(same_bits(model.state_dict().at("body.weight"), saved.at("body.weight")));
}

TEST(Accumulation, TwoHalfBatchesMakeOneWholeStep) {
  for (const Precision precision : {Precision::fp32, Precision::mixed_fp16}) {
    const Sequential whole = network(), halved = network();
    const SGD one(whole.parameters(), {.lr = 0.1, .momentum = 0.9});
    const SGD other(halved.parameters(), {.lr = 0.1, .momentum = 0.9});
    const auto loss = [](const Module& model, const Tensor& x) {
      return mean(square(model(x, Mode::train))) / 8;
    };
    auto step = compile(cpu_device(), [&](const Tensor& x) { one.minimize(loss(whole, x)); }, {precision});
    auto add =
        compile(cpu_device(), [&](const Tensor& x) { other.accumulate(loss(halved, x) / 2); }, {precision});
    EXPECT_TRUE(refuses([&] { other.step(); }, {"accumulate"}));
    for (int turn = 0; turn < 3; ++turn) {
      const Tensor x = inputs(8, turn);
      step(x);
      add(slice(x, 0, 0, 4));
      add(slice(x, 0, 4, 8));
      other.step();
    }
    EXPECT_EQ(other.steps_taken(), 3);
    EXPECT_FALSE(same_bits(whole.parameters()[0], network().parameters()[0]));
    for (const auto& [name, weight] : whole.state_dict())
      EXPECT_TRUE(
          holds(halved.state_dict().at(name), values_of(weight), precision == Precision::fp32 ? 1e-6 : 1e-4));
  }
}

TEST(Predictor, GivesEachOfManyThreadsItsOwnAnswer) {
  const Sequential model = network();
  const Predictor predict(model);
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 50; ++call) {
        const Tensor x = inputs(1 + call % 3, thread * 100 + call);
        EXPECT_TRUE(holds(predict(x), values_of(model(x, Mode::eval)), 1e-6));
      }
    });
  }
}

TEST(Predictor, TakesAndGivesSeveralTensors) {
  const Predictor predict([](const Tensors& in) { return Tensors{in[0] * in[1] + in[2], -in[2]}; });
  const Tensors results = predict.run({Tensor::full({2}, 3), Tensor::full({2}, 4), Tensor::full({1}, 5)});
  ASSERT_EQ(results.size(), 2U);
  EXPECT_TRUE(holds(results[0], {17, 17}));
  EXPECT_TRUE(holds(results[1], {-5}));
  EXPECT_TRUE(refuses([] { Predictor(network()).run(Tensors(3)); }, {"from a function"}));
}

TEST(CallSite, ALayerOfPlumbsOwnNamesTheUsersLine) {
  const Sequential model(Flatten(), Sequential(ReLU(), MaxPool2d(2)));
  const auto here = [](int line) { return fmt::format("own_loop_test.cpp:{})", line); };
  EXPECT_TRUE(refuses([&] { model(inputs(2, 1), Mode::eval); }, {"pooling of [2, 3]", here(__LINE__)}));
  TrainingStep step(cpu_device(), network(), cross_entropy, SGD(network().parameters()));
  EXPECT_TRUE(refuses([&] { step({inputs(2, 1), inputs(2, 1)}); }, {"cross_entropy", here(__LINE__)}));
  EXPECT_TRUE(refuses([&] { tensor_dataset(inputs(2, 1), inputs(3, 1)); }, {"[3, 3]", here(__LINE__)}));
}

TEST(OwnLoop, RefusesALossThatReachesNoParameter) {
  const Tensor used = Tensor::full({2}, 1);
  const Tensor other = Tensor::full({2}, 1);
  const Adam adam({other});
  EXPECT_THROW(compile(cpu_device(), [&] { adam.minimize(sum(used * used)); })(), InputError);
  EXPECT_THROW(compile(cpu_device(), [&] { adam.accumulate(sum(used * detach(other))); })(), InputError);
}

TEST(TrainingSteps, TheLossOfManyStepsDoesNotDrift) {
  const Sequential model = network();
  TrainingStep step(cpu_device({.threads = 1}), model, cross_entropy, SGD(model.parameters(), {.lr = 0}));
  const Batch batch{inputs(1, 1), integers({1}, {0})};
  const double loss = step(batch)[TrainingStep::loss].item();
  step.reset_loss_sum();
  constexpr int steps = 50000;
  for (int taken = 0; taken < steps; ++taken) step(batch);
  EXPECT_NEAR(step.loss_sum() / steps / loss, 1, 2e-5);
}

TEST(EvaluationSteps, OneIn16BitsLeavesTheWeights) {
  const Workload workload = load_workload("mlp-mnist");
  const Sequential model = build_model(workload, 1);
  const Batch batch{Tensor::full(summarize(workload).format.input_type(2).shape, 0.5)};
  const Tensor exact = evaluation_step(cpu_device(), workload, model)(batch)[0];
  for (const Precision precision : {Precision::bf16, Precision::fp16}) {
    const Tensor rounded = evaluation_step(cpu_device(), workload, model, precision)(batch)[0];
    EXPECT_FALSE(same_bits(rounded, exact));
    EXPECT_TRUE(holds(rounded, values_of(exact), 1e-2));
  }
  for (const auto& [name, before] : build_model(workload, 1).state_dict()) {
    EXPECT_EQ(model.state_dict().at(name).type(), before.type());
    EXPECT_TRUE(same_bits(model.state_dict().at(name), before)) << name;
  }
}

}  // namespace
}  // namespace plumb::test
