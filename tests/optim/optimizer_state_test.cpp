#include <unistd.h>

#include "plumb/plumb.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

/// Two weights of one shape, whose gradients are 1 and 10.
class Pair : public Module {
 public:
  Tensor a = add_parameter("a", Tensor::zeros({1}));
  Tensor b = add_parameter("b", Tensor::zeros({1}));

 private:
  Tensor forward(const Tensor& x, const Context& /*context*/) const override { return x * (a + b * 10); }
};

Tensor mean_output(const TensorArg& output, const Tensor& /*target*/) { return mean(output); }

Batch ones() { return {Tensor::full({2, 1}, 1), Tensor::zeros({2, 1})}; }

TensorMap through_a_file(const TensorMap& state) {
  const auto path = std::filesystem::path(::testing::TempDir()) / fmt::format("plumb-state-{}", getpid());
  write_tensor_file(path, {state});
  TensorMap read = read_tensor_file(path).tensors;
  std::filesystem::remove(path);
  return read;
}

void add_gradient(const Optimizer& optimizer, const Tensor& weight, double gradient) {
  compile(cpu_device(), [&] { optimizer.accumulate(sum(weight) * gradient); })();
}

constexpr SgdOptions with_momentum{.lr = 1, .momentum = 0.5};

TEST(OptimizerState, FollowsTheNamesInAnyOrderOrGrouping) {
  const Pair first;
  TrainingStep saved(cpu_device(), first, mean_output, SGD({first.a, first.b}, with_momentum));
  saved(ones());
  for (const bool grouped : {false, true}) {
    const Pair model;
    const ParameterGroups turned = grouped
                                       ? ParameterGroups{{.parameters = {model.b}}, {.parameters = {model.a}}}
                                       : ParameterGroups{model.b, model.a};
    TrainingStep step(cpu_device(), model, mean_output, SGD(turned, with_momentum));
    step.load_state(through_a_file(saved.state()));
    step(ones());
    EXPECT_TRUE(holds(concat({model.a, model.b}, 0), {-2.5, -25}));
  }
}

TEST(OptimizerState, OfOtherParametersOrAnotherRuleIsRefusedAndChangesNothing) {
  const Pair model;
  const TensorMap names = model.state_dict();
  const SGD of_a({model.a}, with_momentum);
  of_a.apply({floats({1}, {1})});
  const TensorMap saved = through_a_file(of_a.state(names));
  const auto is_refused = [&](const Optimizer& optimizer, const TensorMap& state, const std::string& cause) {
    return refuses([&] { optimizer.load_state(state, names); }, {cause}) && optimizer.steps_taken() == 0;
  };
  EXPECT_TRUE(is_refused(SGD({model.b}, with_momentum), saved, "place.b"));
  EXPECT_TRUE(is_refused(SGD({model.a}), saved, "slot0"));
  EXPECT_TRUE(is_refused(RMSprop({model.a}), saved, "another kind"));
  for (const std::vector<int64_t>& place :
       {std::vector<int64_t>{0, 16, 1, 1}, {0, -1, 1, 1}, {7, 0, 1, 1}, {0, 0, 2, 1}}) {
    TensorMap damaged = saved;
    damaged["place.a"] = Tensor::from({4}, place);
    EXPECT_TRUE(is_refused(SGD({model.a}, with_momentum), damaged, "saved"));
  }
}

TEST(OptimizerState, KeepsAccumulatedGradients) {
  const Pair first, second;
  const SGD saved(first.parameters(), {.lr = 1}), restored(second.parameters(), {.lr = 1});
  const TensorMap before = through_a_file(saved.state(first.state_dict()));
  add_gradient(saved, first.a, 3);
  restored.load_state(through_a_file(saved.state(first.state_dict())), second.state_dict());
  add_gradient(restored, second.a, 4);
  restored.step();
  EXPECT_EQ(second.a.item(), -7);

  saved.load_state(before, first.state_dict());
  add_gradient(saved, first.a, 4);
  saved.step();
  EXPECT_EQ(first.a.item(), -4);
}

TEST(OptimizerState, KeepsTheLossScaleOfAccumulatedGradients) {
  const Tensor w = Tensor::zeros({1});
  const SGD saved({w}, {.lr = 1}), restored({w}, {.lr = 1}), unscaled({w}, {.lr = 1});
  compile(cpu_device(), [&] { saved.accumulate(sum(w) * 3); }, {Precision::mixed_fp16})();
  const TensorMap names{{"w", w}};
  restored.load_state(through_a_file(saved.state(names)), names);
  restored.step();
  EXPECT_EQ(w.item(), -3);
  add_gradient(unscaled, w, 1);
  EXPECT_TRUE(refuses([&] { unscaled.load_state(saved.state(names), names); }, {"mixed-fp16"}));
}

TEST(OptimizerState, OfTensorsOutsideAModelFollowsTheNamesThatTheyAreGiven) {
  const Tensor a = Tensor::zeros({1}), b = Tensor::zeros({1});
  const TensorMap names{{"a", a}, {"b", b}};
  const SGD saved({a, b}, with_momentum), restored({b, a}, with_momentum);
  saved.apply({floats({1}, {1}), floats({1}, {10})});
  restored.load_state(through_a_file(saved.state(names)), names);
  restored.apply({floats({1}, {10}), floats({1}, {1})});
  EXPECT_TRUE(holds(concat({a, b}, 0), {-2.5, -25}));
}

TEST(OptimizerState, WithNoNamesIsRefusedByAnotherRuleOrOtherSizes) {
  const Tensor a = Tensor::zeros({1}), b = Tensor::zeros({2});
  const TensorMap saved = SGD({a, b}, with_momentum).state({});
  EXPECT_TRUE(refuses([&] { SGD({b, a}, with_momentum).load_state(saved, {}); }, {"not of 2 values"}));
  EXPECT_TRUE(refuses([&] { RMSprop({a, b}).load_state(saved, {}); }, {"another kind"}));
}

TEST(OptimizerState, KeepsEachParametersOwnStepsEvenForAStepThatIsCompiled) {
  const Pair first, second;
  const Adam saved(first.parameters(), {.lr = 0.1}), restored({second.b, second.a}, {.lr = 0.1});
  TrainingStep going_on(cpu_device(), first, mean_output, saved);
  TrainingStep resumed(cpu_device(), second, mean_output, restored);
  resumed(ones());
  for (const float gradient : {1.0F, 2.0F, 3.0F}) saved.apply({floats({1}, {gradient}), Tensor()});
  resumed.load_state(through_a_file(going_on.state()));
  going_on(ones());
  resumed(ones());
  EXPECT_NEAR(second.b.item(), -0.1, 1e-6);
  EXPECT_EQ(second.a.item(), first.a.item());
}

enum class Restore : uint8_t { load_state, saved_keys, own_keys };

void restore_by(Restore way, const Optimizer& optimizer, const TensorMap& saved) {
  if (way == Restore::load_state) {
    optimizer.load_state(saved);
  } else if (way == Restore::saved_keys) {
    for (const auto& [name, tensor] : saved) optimizer.state().at(name).copy_from(tensor);
  } else {
    for (const auto& [name, tensor] : optimizer.state()) tensor.copy_from(saved.at(name));
  }
}

auto step_of(const Optimizer& optimizer, const Tensor& a, const Tensor& b) {
  return compile(cpu_device(), [=] { optimizer.minimize(sum(a * a + a + b * b + b * 10)); });
}

class StateWithNoNames : public ::testing::TestWithParam<Restore> {
 protected:
  static void restore(const Optimizer& optimizer, const TensorMap& saved) {
    restore_by(GetParam(), optimizer, saved);
  }
  void load_weights() const { second_.load_state_dict(first_.state_dict()); }
  void expect_the_same_weights() const {
    EXPECT_EQ(second_.a.item(), first_.a.item());
    EXPECT_EQ(second_.b.item(), first_.b.item());
  }

  const Pair first_, second_;
};

INSTANTIATE_TEST_SUITE_P(, StateWithNoNames,
                         ::testing::Values(Restore::load_state, Restore::saved_keys, Restore::own_keys));

TEST_P(StateWithNoNames, ResumesWithTheWeightsLoadedBeforeOrAfter) {
  const Adam saved(first_.parameters(), {.lr = 0.1}), restored(second_.parameters(), {.lr = 0.1});
  auto going_on = step_of(saved, first_.a, first_.b), resumed = step_of(restored, second_.a, second_.b);
  for (const bool weights_first : {true, false, true}) {
    going_on();
    if (weights_first) load_weights();
    restore(restored, through_a_file(saved.state()));
    load_weights();
    going_on();
    resumed();
    expect_the_same_weights();
  }
}

TEST_P(StateWithNoNames, InAnotherOrderIsRefused) {
  const SGD saved({first_.a, first_.b}, with_momentum);
  step_of(saved, first_.a, first_.b)();
  for (const bool weights_first : {true, false}) {
    const Pair model;
    const SGD turned({model.b, model.a}, with_momentum);
    if (weights_first) model.load_state_dict(first_.state_dict());
    restore(turned, through_a_file(saved.state()));
    model.load_state_dict(first_.state_dict());
    const auto is_refused = [](const auto& use) {
      return refuses(use, {"another order", "load_state(saved, names)"});
    };
    EXPECT_TRUE(is_refused([&] { step_of(turned, model.a, model.b)(); }));
    EXPECT_TRUE(is_refused([&] { turned.apply({floats({1}, {1}), floats({1}, {1})}); }));
    EXPECT_TRUE(is_refused([&] { turned.state(model.state_dict()); }));
    const SGD saved_again({model.b, model.a}, with_momentum);
    restore(saved_again, through_a_file(turned.state()));
    EXPECT_TRUE(is_refused([&] { step_of(saved_again, model.a, model.b)(); }));
    EXPECT_TRUE(holds(concat({model.a, model.b}, 0), {-1, -10}));
  }
}

TEST_P(StateWithNoNames, InAnotherOrderIsTakenIfItHoldsNothingForAParameter) {
  const SGD saved({first_.a, first_.b}, {.lr = 0.25}), turned({second_.b, second_.a});
  step_of(saved, first_.a, first_.b)();
  load_weights();
  restore(turned, through_a_file(saved.state()));
  step_of(saved, first_.a, first_.b)();
  step_of(turned, second_.a, second_.b)();
  expect_the_same_weights();
}

TEST_P(StateWithNoNames, KeepsAccumulatedGradientsAndWhoHasThem) {
  constexpr SgdOptions decaying{.lr = 1, .weight_decay = 0.5};
  const SGD saved(first_.parameters(), decaying), restored(second_.parameters(), decaying);
  second_.b.copy_from(floats({1}, {8}));
  add_gradient(saved, first_.a, 3);
  restore(restored, through_a_file(saved.state()));
  add_gradient(restored, second_.a, 4);
  restored.step();
  EXPECT_TRUE(holds(concat({second_.a, second_.b}, 0), {-7, 8}));
}

TEST_P(StateWithNoNames, KeepsTheLossScaleOfAccumulatedGradients) {
  const SGD saved({first_.a}, {.lr = 1}), restored({second_.a}, {.lr = 1});
  compile(cpu_device(), [&] { saved.accumulate(sum(first_.a) * 3); }, {Precision::mixed_fp16})();
  restore(restored, through_a_file(saved.state()));
  restored.step();
  EXPECT_EQ(second_.a.item(), -3);
}

TEST_P(StateWithNoNames, KeepsEachParametersOwnSteps) {
  const auto head = [](const Optimizer& optimizer, const Tensor& w) {
    return compile(cpu_device(), [=] { optimizer.minimize(sum(w * w + w)); });
  };
  const Pair never_saved;
  const Adam plain(never_saved.parameters(), {.lr = 0.1});
  const Adam saved(first_.parameters(), {.lr = 0.1}), restored(second_.parameters(), {.lr = 0.1});
  std::array of_a{head(plain, never_saved.a), head(saved, first_.a), head(restored, second_.a)};
  std::array of_b{head(plain, never_saved.b), head(saved, first_.b), head(restored, second_.b)};
  // The second time, the steps that resume are already compiled.
  for (int round = 0; round < 2; ++round) {
    for (int run = 0; run < 2; ++run) {
      for (auto* step : {&of_a[run], &of_b[run], &of_a[run], &of_a[run]}) (*step)();
    }
    restore(restored, through_a_file(saved.state()));
    load_weights();
    for (int run = 0; run < 3; ++run) {
      of_b[run]();
      of_a[run]();
    }
    expect_the_same_weights();
    EXPECT_EQ(first_.a.item(), never_saved.a.item());
    EXPECT_EQ(first_.b.item(), never_saved.b.item());
  }
}

TEST(OptimizerState, WithNoNamesInAnotherOrderIsRefusedByAStepThatIsCompiled) {
  const Pair first;
  const SGD saved({first.a, first.b}, with_momentum);
  step_of(saved, first.a, first.b)();
  for (const Restore way : {Restore::load_state, Restore::saved_keys}) {
    const Pair model;
    const SGD turned({model.b, model.a}, with_momentum);
    auto step = step_of(turned, model.a, model.b);
    step();
    model.load_state_dict(first.state_dict());
    restore_by(way, turned, through_a_file(saved.state()));
    EXPECT_TRUE(refuses([&] { step(); }, {"another order"}));
  }
}

TEST(OptimizerState, WithNoNamesIsSharedAndTakingItTracesNothing) {
  const Tensor w = Tensor::zeros({1});
  const SGD sgd({w}, with_momentum);
  int traces = 0;
  auto step = compile(cpu_device(), [&] {
    ++traces;
    sgd.minimize(sum(w));
    return sgd.state().at("base_rate") * 2;
  });
  const TensorMap held = sgd.state();
  step();
  restore_by(Restore::saved_keys, sgd, through_a_file(sgd.state()));
  EXPECT_EQ(step().item(), 2);
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(held.at("group0.slot0").to_vector()[0], 1.5);
}

/// Commit 4fdc58e wrote these files, with this model and optimiser: the state after 3 steps, and the weights
/// after 6. They stand for users' files: never write them again.
class StateOfVersion1 : public ::testing::Test {
 protected:
  static std::filesystem::path file(const std::string& name) {
    return std::filesystem::path(PLUMB_STATE_V1) / (name + ".safetensors");
  }

  void expect_the_same_end() {
    const Batch batch{counting({4, 2}) / 4, integers({4}, {0, 1, 1, 0})};
    for (int taken = 0; taken < 3; ++taken) step_(batch);
    for (const auto& [name, expected] : read_tensor_file(file("end")).tensors)
      EXPECT_TRUE(holds(model_.state_dict().at(name), values_of(expected), 1e-6)) << name;
  }

  const Sequential model_{Linear(2, 3), Tanh(), Linear(3, 2)};
  const AdamW adam_{
      {{.parameters = model_.parameters("2")}, {.parameters = model_.parameters("0"), .lr_scale = 0.5}},
      {.lr = 0.1, .amsgrad = true},
      {.schedule = {.kind = Schedule::cosine, .total_steps = 6}}};
  TrainingStep step_{cpu_device(), model_, cross_entropy, adam_};
};

TEST_F(StateOfVersion1, ACheckpointResumes) {
  read_checkpoint(file("checkpoint")).restore(step_);
  expect_the_same_end();
}

TEST_F(StateOfVersion1, AnOptimizersLoads) {
  model_.load_state_dict(read_weights(file("checkpoint")).tensors);
  adam_.load_state(read_tensor_file(file("optimizer")).tensors, model_.state_dict());
  expect_the_same_end();
}

TEST_F(StateOfVersion1, AnOptimizersLoadsWithNoNames) {
  restore_by(Restore::load_state, adam_, read_tensor_file(file("optimizer")).tensors);
  model_.load_state_dict(read_weights(file("checkpoint")).tensors);
  expect_the_same_end();
}

TEST_F(StateOfVersion1, AnOptimizersCanBeWrittenIntoANewOnes) {
  model_.load_state_dict(read_weights(file("checkpoint")).tensors);
  restore_by(Restore::saved_keys, adam_, read_tensor_file(file("optimizer")).tensors);
  expect_the_same_end();
}

}  // namespace
}  // namespace plumb::test
