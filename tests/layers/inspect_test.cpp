#include "plumb/core/inspect.h"

#include <cmath>
#include <gmock/gmock.h>

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Sequential nested_model() {
  return Sequential(Linear(3, 4), ReLU(), Residual(Sequential(Linear(4, 4))),
                    Sequential(Named("head", Linear(4, 2))));
}

TEST(Inspect, NodesCarryTheNamesOfTheirModulesThroughGradientsAndFusion) {
  const Sequential model = nested_model();
  auto step = compile(cpu_device(), [&](const Tensor& x) {
    return gradients(sum(tanh(model(x, Mode::train))), model.parameters());
  });
  std::vector<std::string> products;
  for (const KernelTime& time : step.profile(Tensors{Tensor::zeros({5, 3})})) {
    if (time.flops > 0) products.push_back(time.origin.text());
  }
  EXPECT_THAT(products,
              ElementsAre(" in 0", " in 2.body.0", " in head", " in head's gradient", " in head's gradient",
                          " in 2.body.0's gradient", " in 2.body.0's gradient", " in 0's gradient"));
}

TEST(Inspect, AnErrorNamesTheModule) {
  const Sequential model(ReLU(), Sequential(Flatten(), Linear(3, 4)));
  EXPECT_THAT([&] { model(Tensor::zeros({2, 5}), Mode::eval); },
              ThrowsMessage<InputError>(HasSubstr("in 1.1")));
  const Named table("words", Embedding(4, 2));
  auto step = compile(cpu_device(), [&](const Tensor& ids) { return table(flatten(ids), Mode::eval); });
  EXPECT_THAT([&] { step(Tensor::full({1, 2, 2}, 4, DType::int64)); },
              ThrowsMessage<InputError>(HasSubstr("in words")));
}

TEST(Inspect, AWatchedValueIsSeenAtEveryRunAndChangesNoResult) {
  const Tensor total = Tensor::zeros({2});
  std::vector<float> seen;
  const auto note = [&](const Tensor& value) { seen.push_back(value.to_vector()[0]); };
  auto step = compile(cpu_device(), [&](const Tensor& x) {
    assign(total, watch(total, note) + relu(watch(x * 2, note)));
    return Tensors{total};
  });
  EXPECT_EQ(step(Tensor::full({2}, 3)).size(), 1U);
  EXPECT_THAT(step(Tensor::full({2}, -1))[0].to_vector(), ElementsAre(6, 6));
  EXPECT_THAT(seen, ::testing::UnorderedElementsAre(0, 6, 6, -2));
}

TEST(Inspect, TheFirstNanIsFoundBeforeItReachesState) {
  const Sequential model(Linear(2, 2), Named("root", Lambda([](const Tensor& x) { return sqrt(x * 0 - 1); })),
                         Linear(2, 2));
  const Tensor kept = Tensor::zeros({1, 2});
  auto step = compile(cpu_device(), [&](const Tensor& x) { assign(kept, model(x, Mode::eval)); });
  EXPECT_EQ(step.find_nan(Tensors{Tensor::zeros({1, 2})}).value_or(NanSource{}).origin.module, "root");
  EXPECT_THAT(step.find_nan(Tensors{Tensor::full({1, 2}, NAN)}).value_or(NanSource{}).text,
              HasSubstr("input 0"));
  EXPECT_THAT(kept.to_vector(), ElementsAre(0, 0));
}

TEST(Inspect, ANanIsFoundInAGradientButAnInfinityIsNone) {
  auto step = compile(cpu_device(), [](const Tensor& x) {
    const ModuleScope scope("norm");
    return gradients(sum(sqrt(x * x)), {x});
  });
  EXPECT_EQ(step.find_nan(Tensors{Tensor::zeros({2})}).value_or(NanSource{}).origin.text(),
            " in norm's gradient");
  EXPECT_FALSE(
      compile(cpu_device(), [](const Tensor& x) { return log(x); }).find_nan(Tensors{Tensor::zeros({2})}));
}

}  // namespace
}  // namespace plumb::test
