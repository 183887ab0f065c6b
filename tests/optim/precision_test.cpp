#include <gmock/gmock.h>

#include "optim/points.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"
#include "plumb/optim/fit.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using namespace ::testing;

class Precisions : public TestWithParam<Kernels> {
 protected:
  /// A step whose gradient is its argument, which it returns as minimize() gave it.
  auto linear_step(const Optimizer& optimizer, Precision precision = Precision::mixed_fp16) const {
    const auto step = [optimizer, weight = weight_](const Tensor& slope) {
      return optimizer.minimize(sum(linear(reshape(slope, {1, 3}), weight)))[0];
    };
    return compile(device_, step, {precision});
  }

  TrainingStep classifier_step() const {
    const Linear model(2, 2, {.bias = false});
    model.load_state_dict({{"weight", Tensor::zeros({2, 2})}});
    return {device_, model, cross_entropy, SGD(model.parameters(), {.lr = 0}), {Precision::mixed_fp16}};
  }

  std::shared_ptr<Device> device_ = cpu_device({.kernels = GetParam(), .threads = 1});
  Tensor weight_ = floats({1, 3}, {1, -2, 0.5});
};
INSTANTIATE_TEST_SUITE_P(Cpu, Precisions, Values(Kernels::tuned, Kernels::library));

/// 65536 is not finite in float16, so a gradient of 1 overflows once.
void settle(Step& step) { step.run(std::array{Tensor::zeros({3})}); }

TEST_P(Precisions, AdamsEpsilonIsNotLostIn16Bits) {
  weight_.store_as(DType::float16);
  linear_step(Adam({weight_}), Precision::fp16)(Tensor::zeros({3}));
  EXPECT_EQ(weight_.dtype(), DType::float16);
  EXPECT_TRUE(holds(weight_, {1, -2, 0.5}));
}

TEST_P(Precisions, OnlyMasterWeightsKeepASmallUpdate) {
  const Tensor slope = Tensor::full({3}, 1);
  linear_step(SGD({weight_}, {.lr = 0x1p-12}), Precision::mixed_bf16)(slope);
  EXPECT_TRUE(holds(weight_, {1 - 0x1p-12, -2 - 0x1p-12, 0.5 - 0x1p-12}));
  weight_.store_as(DType::bfloat16);
  linear_step(SGD({weight_}, {.lr = 0x1p-12}), Precision::bf16)(slope);
  EXPECT_TRUE(holds(weight_, {1, -2, 0.5}));
}

TEST_P(Precisions, WeightsOfAnotherTypeAreRefused) {
  EXPECT_TRUE(refuses([&] { linear_step(SGD({weight_}), Precision::bf16)(Tensor::zeros({3})); },
                      {"bfloat16", "store_parameters_as"}));
}

TEST_P(Precisions, AnOverflowSkipsTheWholeStepAndTheNextRecovers) {
  const Adam adam({weight_}, {.lr = 0.25});
  auto step = linear_step(adam);
  settle(step);
  step(floats({3}, {2, 0.5, -0.5}));
  EXPECT_TRUE(holds(weight_, {1, -2, 0.5}));
  EXPECT_EQ(adam.steps_taken(), 0);
  EXPECT_THAT(adam.loss_scale(), FieldsAre(16384, 2, false));

  // Only from untouched moments and count does Adam move each weight by the rate.
  EXPECT_TRUE(holds(step(floats({3}, {2, -0.5, 0.5})), {2, -0.5, 0.5}));
  EXPECT_TRUE(holds(weight_, {0.75, -1.75, 0.25}, 1e-6));
  EXPECT_EQ(adam.steps_taken(), 1);
  EXPECT_THAT(adam.loss_scale(), FieldsAre(16384, 2, false));
}

TEST_P(Precisions, ScalingSavesAGradientThatFloat16WouldLose) {
  const auto function = [&, sgd = SGD({weight_})](const Tensor& x) {
    return sgd.minimize(sum(linear(x, weight_)) * 0x1p-30)[0];
  };
  EXPECT_TRUE(holds(compile(device_, function, {Precision::mixed_fp16})(floats({1, 3}, {1, 2, 3})),
                    {0x1p-30, 0x2p-30, 0x3p-30}));
}

TEST_P(Precisions, ClippingActsOnUnscaledGradients) {
  auto step = linear_step(SGD({weight_}, {.lr = 1}, {.clip_norm = 0.625}));
  settle(step);
  step(floats({3}, {0.25, 0, 0}));
  step(floats({3}, {0, 0.75, 1}));
  EXPECT_TRUE(holds(weight_, {0.75, -2.375, 0}, 1e-6));
}

TEST_P(Precisions, TheScaleDoublesAfter2000CleanSteps) {
  const SGD sgd({weight_});
  auto step = linear_step(sgd);
  settle(step);
  for (int clean = 0; clean < 1999; ++clean) step(Tensor::zeros({3}));
  EXPECT_EQ(sgd.loss_scale().scale, 32768);
  step(Tensor::zeros({3}));
  EXPECT_EQ(sgd.loss_scale().scale, 65536);
}

TEST_P(Precisions, SkippedStepsCountInNeitherTheLossNorTheSamples) {
  TrainingStep step = classifier_step();
  const auto data = std::make_shared<Points>(std::vector<float>{1, -1, not_a_number, 1, -1});
  const Progress last = fit(step, *evaluation_batches(data, 2), {.epochs = 3});
  EXPECT_EQ(last.step, 9);
  EXPECT_EQ(last.skipped_steps, 3);
  EXPECT_EQ(last.samples, 9);
  EXPECT_NEAR(last.loss, std::log(2), 1e-6);
}

TEST_P(Precisions, ALossScaleDoesNotFallForEver) {
  const auto batches = evaluation_batches(std::make_shared<Points>(std::vector<float>{not_a_number}), 1);
  TrainingStep step = classifier_step();
  EXPECT_THAT([&] { fit(step, *batches, {.steps = 1000}); },
              ThrowsMessage<Error>(HasSubstr("17 of 17 steps were skipped")));
  EXPECT_THAT(step.optimizer().loss_scale(), FieldsAre(1, 17, true));

  TrainingStep brief = classifier_step();
  EXPECT_THAT([&] { fit(brief, *batches, {.steps = 3}); },
              ThrowsMessage<Error>(HasSubstr("nothing was trained")));
}

}  // namespace
}  // namespace plumb::test
