#include <gmock/gmock.h>

#include "plumb/core/compile.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;

auto values_near(const std::vector<float>& expected) { return Pointwise(FloatNear(1e-5), expected); }

/// Weights 1 and biases 0.
Layer with_unit_weights(const Layer& layer) {
  for (const auto& [name, tensor] : layer.named_parameters()) {
    tensor.copy_from(Tensor::full(tensor.shape(), name.starts_with("weight") ? 1 : 0));
  }
  return layer;
}

class Forward : public Test {
  DeviceScope scope_{reference_device()};
};

TEST_F(Forward, ContainersChainAddAndJoin) {
  const Tensor x = Tensor::from<float>({1, 2}, {-1, 3});
  const Sequential model(Residual(Sequential(ReLU())),
                         Concat(Sequential(), Sequential(with_unit_weights(Linear(2, 1)))));
  EXPECT_THAT(model(x, Mode::eval).to_vector(), ElementsAre(-1, 6, 5));
}

TEST_F(Forward, ConcatJoinsTheChannelsOfImagesAndTheFeaturesOfSequences) {
  const Concat twice{Sequential(), Sequential()};
  EXPECT_EQ(twice(Tensor::zeros({2, 3, 4, 5}), Mode::eval).shape(), (Shape{2, 6, 4, 5}));
  EXPECT_EQ(twice(Tensor::zeros({2, 3, 4}), Mode::eval).shape(), (Shape{2, 3, 8}));
}

TEST_F(Forward, AResidualNeverBroadcasts) {
  const Residual block(Sequential(Linear(3, 1)));
  EXPECT_THAT([&] { block(Tensor::zeros({2, 3}), Mode::eval); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("[2, 1]"), HasSubstr("[2, 3]"))));
}

TEST_F(Forward, ImageLayersUseTheirOptions) {
  const Tensor x = Tensor::from<float>({1, 1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Layer conv = with_unit_weights(Conv2d(1, 1, {.kernel = {1, 2}, .stride = {2, 1}, .dilation = 2}));
  EXPECT_THAT(conv(x, Mode::eval).to_vector(), ElementsAre(4, 6));
  EXPECT_THAT(MaxPool2d(2)(x, Mode::eval).to_vector(), ElementsAre(6, 8));
  EXPECT_THAT(AvgPool2d({.kernel = 2, .stride = 1})(x, Mode::eval).to_vector(), ElementsAre(3.5, 4.5, 5.5));
  EXPECT_THAT(GlobalAvgPool()(x, Mode::eval).to_vector(), ElementsAre(4.5));
}

TEST_F(Forward, BatchNormMovesItsBuffersAtEachReplayInTrainingOnly) {
  const BatchNorm norm(1, {.momentum = 0.5, .eps = 0});
  const Tensor x = Tensor::from<float>({2, 1}, {2, 6});
  auto train = compile(reference_device(), [&](const Tensor& input) { return norm(input, Mode::train); });
  train(x);
  EXPECT_THAT(train(x).to_vector(), values_near({-1, 1}));
  // Mean 0, 2, 3, and unbiased variance 1, 4.5, 6.25.
  EXPECT_THAT(norm(x, Mode::eval).to_vector(), values_near({-0.4, 1.2}));
  EXPECT_EQ(norm.state_dict().at("num_batches_tracked").item(), 2);
}

TEST_F(Forward, NormsHaveOnlyTheWeightsAskedFor) {
  const Tensor x = Tensor::from<float>({1, 4}, {3, 4, 4, 3});
  EXPECT_THAT(RMSNorm(4, {.eps = 12.5})(x, Mode::eval).to_vector(), values_near({0.6, 0.8, 0.8, 0.6}));
  EXPECT_THAT(GroupNorm(2, 4, {.eps = 0})(x, Mode::eval).to_vector(), values_near({-1, 1, 1, -1}));
  EXPECT_THAT(LayerNorm(4, {.bias = false}).parameters(), SizeIs(1));
  EXPECT_THAT(GroupNorm(2, 4, {.affine = false}).parameters(), IsEmpty());
  EXPECT_THROW(LayerNorm(3, {.elementwise_affine = false})(x, Mode::eval), InputError);
  EXPECT_THROW(GroupNorm(3, 4), InputError);
}

TEST_F(Forward, LinesAreConvolvedAndImagesResized) {
  const Layer sums = with_unit_weights(Conv1d(1, 1, {.kernel = 2, .stride = 2, .padding = 1}));
  EXPECT_THAT(sums(Tensor::from<float>({1, 1, 3}, {1, 2, 4}), Mode::eval).to_vector(), ElementsAre(1, 6));
  const Tensor x = Tensor::from<float>({1, 1, 1, 3}, {1, 2, 4});
  EXPECT_THAT(AdaptiveAvgPool2d({1, 2})(x, Mode::eval).to_vector(), ElementsAre(1.5, 3));
  EXPECT_THAT(AdaptiveMaxPool2d(1)(x, Mode::eval).to_vector(), ElementsAre(4));
  EXPECT_EQ(Upsample({.scale_factor = 2})(x, Mode::eval).shape(), Shape({1, 1, 2, 6}));
}

TEST_F(Forward, LayerNormUsesItsEpsilon) {
  EXPECT_THAT(LayerNorm(2, {.eps = 3})(Tensor::from<float>({1, 2}, {0, 2}), Mode::eval).to_vector(),
              values_near({-0.5, 0.5}));
}

TEST_F(Forward, DropoutDrawsANewMaskAtEachReplayInTrainingOnly) {
  const Dropout layer(0.5, 7);
  const Tensor x = Tensor::full({1, 64}, 1);
  EXPECT_THAT(layer(x, Mode::eval).to_vector(), Each(1));
  auto train = compile(reference_device(), [&](const Tensor& input) { return layer(input, Mode::train); });
  const std::vector<float> first = train(x).to_vector();
  EXPECT_EQ(first, dropout(x, 0.5, make_generator(7)).to_vector());
  EXPECT_NE(train(x).to_vector(), first);
  EXPECT_THROW(Dropout(1.5), InputError);
}

TEST_F(Forward, PaddingDoesNotAdvanceARecurrentState) {
  const Tensor x = Tensor::from<float>({2, 3, 1}, {1, 0, 0, 1, 0, 0});
  const Context context{.mode = Mode::eval, .lengths = Tensor::from<int64_t>({2}, {1, 0})};
  const float h = 0.369606;
  EXPECT_THAT(with_unit_weights(LSTM(1, 1, {.bidirectional = true}))(x, context).to_vector(),
              values_near({h, h, 0, 0}));
  EXPECT_THAT(with_unit_weights(LSTM(1, 1, {.output = RecurrentOutput::sequence}))(x, context).to_vector(),
              values_near({h, 0, 0, 0, 0, 0}));
}

TEST_F(Forward, TheSecondDirectionRunsBackwards) {
  const Layer both = with_unit_weights(GRU(1, 1, {.bidirectional = true}));
  const Layer one = with_unit_weights(GRU(1, 1));
  const auto last = [](const Layer& layer, const std::vector<float>& steps) {
    return layer(Tensor::from({1, 2, 1}, steps), Mode::eval).to_vector();
  };
  EXPECT_NE(last(one, {1, -2}), last(one, {-2, 1}));
  EXPECT_THAT(last(both, {1, -2}), ElementsAre(last(one, {1, -2})[0], last(one, {-2, 1})[0]));
}

}  // namespace
}  // namespace plumb
