#include <gmock/gmock.h>

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/kernels/devices.h"
#include "plumb/layers/init.h"
#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;

template <class Recurrent>
class CarriedState : public Test {
 protected:
  static void expect_near(const Tensor& actual, const Tensor& expected) {
    ASSERT_EQ(actual.type(), expected.type());
    if (!expected.defined()) return;
    EXPECT_THAT(actual.to_vector(), Pointwise(FloatNear(1e-5), expected.to_vector()));
  }

  RecurrentState random_state(const Recurrent& of) {
    const RecurrentState zeros = of.zero_state(2);
    return {random_uniform(zeros.h.shape(), 1, random),
            zeros.c.defined() ? random_uniform(zeros.c.shape(), 2, random) : Tensor()};
  }

  Random random{3};
  Recurrent layer{3, 5, {.output = RecurrentOutput::sequence}, random};
  Tensor x = random_uniform({2, 6, 3}, 1, random);
};
using RecurrentLayers = ::testing::Types<LSTM, GRU>;
TYPED_TEST_SUITE(CarriedState, RecurrentLayers);

TYPED_TEST(CarriedState, NoStateIsAStateOfZeros) {
  const Tensor plain = this->layer(this->x, Mode::eval);
  this->expect_near(this->layer(this->x, {}, Mode::eval).output, plain);
  this->expect_near(this->layer(this->x, this->layer.zero_state(2), Mode::eval).output, plain);
}

TYPED_TEST(CarriedState, AStepThatAssignsItGoesOnWhereItLeftOff) {
  const RecurrentState carried = this->layer.zero_state(2);
  const auto loss_gradient = [&](const Tensor& output) {
    return gradients(sum(output), this->layer.parameters())[1];
  };
  Step carrying(default_device(), [&](const Tensors& in) {
    const auto [output, last] = this->layer(in[0], carried, Mode::train);
    // Before the gradient is taken, as in a loss function.
    assign(carried.h, last.h);
    if (last.c.defined()) assign(carried.c, last.c);
    return Tensors{output, loss_gradient(output)};
  });
  Step given(default_device(), [&](const Tensors& in) {
    return Tensors{loss_gradient(this->layer(in[0], {in[1], in[2]}, Mode::train).output)};
  });

  const auto [whole, last] = this->layer(this->x, {}, Mode::eval);
  RecurrentState before = this->layer.zero_state(2);
  for (int64_t first = 0; first < 6; first += 2) {
    const Tensor part = slice(this->x, 1, first, first + 2);
    const Tensors results = carrying.run(Tensors{part});
    this->expect_near(results[0], slice(whole, 1, first, first + 2));
    this->expect_near(results[1], given.run(Tensors{part, before.h, before.c})[0]);
    before = this->layer(part, before, Mode::eval).state;
  }
  this->expect_near(carried.h, last.h);
  this->expect_near(carried.c, last.c);
}

TYPED_TEST(CarriedState, TheFunctionsStateMayBeAssignedBeforeTheGradientToo) {
  const Tensors all = this->layer.parameters();
  const Cell cell = std::is_same_v<TypeParam, LSTM> ? Cell::lstm : Cell::gru;
  const Tensor h = random_uniform({2, 5}, 1, this->random);
  const auto gradient = [&](bool assigns) {
    Step step(default_device(), [&](const Tensors& in) {
      const auto [output, last] = recurrent_from(cell, in[0], {.h = h}, {all[0], all[1], all[2], all[3]});
      if (assigns) assign(h, last.h);
      return gradients(sum(output), {all[1]});
    });
    return step.run(Tensors{this->x})[0].to_vector();
  };
  const std::vector<float> expected = gradient(false);
  EXPECT_EQ(gradient(true), expected);
  EXPECT_NE(gradient(false), expected);
}

TYPED_TEST(CarriedState, EachDirectionHasItsOwnAndAnEmptyRowKeepsIt) {
  const TypeParam both(3, 5, {.bidirectional = true}, this->random);
  const RecurrentState initial = this->random_state(both);
  const Context context{.mode = Mode::eval, .lengths = Tensor::from<int64_t>({2}, {4, 0})};
  const auto [output, last] = both(this->x, initial, context);
  ASSERT_EQ(last.h.shape(), Shape({2, 2, 5}));
  this->expect_near(output, concat({select(last.h, 0, 0), select(last.h, 0, 1)}, 1));
  this->expect_near(select(last.h, 1, 1), select(initial.h, 1, 1));
  if (initial.c.defined()) this->expect_near(select(last.c, 1, 1), select(initial.c, 1, 1));
}

TYPED_TEST(CarriedState, OfTheWrongShapeIsRefused) {
  EXPECT_THAT([&] { this->layer(this->x, {.h = Tensor::zeros({2, 5})}, Mode::eval); },
              ThrowsMessage<InputError>(HasSubstr("[1, 2, 5], not [2, 5]")));
}

TEST(GruState, HasNoCell) {
  EXPECT_THAT([] { GRU(1, 1)(Tensor::zeros({1, 1, 1}), LSTM(1, 1).zero_state(1), Mode::eval); },
              ThrowsMessage<InputError>(HasSubstr("a GRU's state has no c")));
}

}  // namespace
}  // namespace plumb
