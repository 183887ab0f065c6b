#include "kernels/devices_under_test.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

// What the table of cases cannot hold: values and types that are known from PyTorch, and integers past 2^53.

namespace plumb::test {
namespace {

class Elementwise : public ::testing::TestWithParam<NamedDevice> {
 protected:
  using Whole = std::vector<int64_t>;

  template <class Function>
  static auto step_in(Precision precision, const Function& function) {
    return compile(GetParam().device, function, {precision});
  }
  static Whole whole(const Tensor& x) { return x.to_vector<int64_t>(); }

 private:
  DeviceScope scope_{GetParam().device};
};

TEST_P(Elementwise, IdsAreComparedExactly) {
  constexpr int64_t id = 1 << 24;
  const Tensor ids = integers({2}, {id, id + 1});
  EXPECT_EQ(eq(ids, integers({}, {id})).to_vector<bool>(), (std::vector{true, false}));
  EXPECT_TRUE(holds(eq(ids, id + 1), {0, 1}));
  EXPECT_TRUE(holds(ids > 16'777'216.0, {0, 1}));
  EXPECT_TRUE(holds(ne(integers({2}, {INT64_MAX, INT64_MAX - 1}), INT64_MAX), {0, 1}));
}

TEST_P(Elementwise, IntegersKeepAllTheirBitsAndWrap) {
  const Tensor x = integers({3}, {INT64_MAX, INT64_MIN, (int64_t{1} << 53) + 1});
  EXPECT_EQ(whole(x + 2), (Whole{INT64_MIN + 1, INT64_MIN + 2, (int64_t{1} << 53) + 3}));
  EXPECT_EQ(whole(x * 3), (Whole{INT64_MAX - 2, INT64_MIN, (int64_t{3} << 53) + 3}));
  EXPECT_EQ(whole(abs(x)), whole(x));
  EXPECT_EQ(whole(floor_divide(x, -1)), whole(-x));
  EXPECT_EQ(whole(remainder(x, 10)), (Whole{7, 2, 3}));
  EXPECT_EQ((Tensor::from<int32_t>({1}, {INT32_MAX}) + 1).to_vector<int32_t>()[0], INT32_MIN);
  EXPECT_EQ(whole(cast(floats({4}, {-1.9F, 1e30F, -infinity, not_a_number}), DType::int64)),
            (Whole{-1, INT64_MAX, INT64_MIN, 0}));
}

TEST_P(Elementwise, WholeDivisionFollowsTheDivisorsSign) {
  const Tensor a = integers({5}, {7, -7, 7, -7, 7});
  const Tensor b = integers({5}, {2, 2, -2, -2, 0});
  EXPECT_EQ(whole(floor_divide(a, b)), (Whole{3, -4, -4, 3, 0}));
  EXPECT_EQ(whole(remainder(a, b)), (Whole{1, 1, -1, -1, 0}));
  EXPECT_TRUE(holds(floor_divide(as_float(a), b), {3, -4, -4, 3, infinity}));
  EXPECT_TRUE(holds(floor_divide(floats({1}, {1}), 0.1), {9}));
  EXPECT_TRUE(refuses([&] { remainder(a, 0); }, {"remainder", "divided by 0"}));
  EXPECT_TRUE(refuses([&] { pow(a, -1); }, {"pow", "negative"}));
}

TEST_P(Elementwise, TypesArePromotedAsInPyTorch) {
  using enum DType;
  const Tensor ids = arange(2, int64), narrow = arange(2, int32), mask = ids > 0;
  EXPECT_EQ(mask.dtype(), boolean);
  EXPECT_EQ((ids * 2).dtype(), int64);
  EXPECT_EQ((ids * 2.0).dtype(), float32);
  EXPECT_EQ((ids / ids).dtype(), float32);
  EXPECT_EQ((narrow + ids).dtype(), int64);
  EXPECT_EQ((narrow + integers({}, {1})).dtype(), int32);
  EXPECT_EQ((ids + floats({}, {1})).dtype(), float32);
  EXPECT_EQ((mask * narrow).dtype(), int32);
  EXPECT_EQ((mask * mask).dtype(), boolean);
  EXPECT_EQ(where(mask, 1, 0).dtype(), int64);
  EXPECT_EQ(masked_fill(ids, mask, -100.0).dtype(), int64);
  EXPECT_EQ(tril(unsqueeze(mask, 0)).dtype(), boolean);
  EXPECT_TRUE(refuses([&] { masked_fill(ids, mask, -infinity); }, {"masked_fill", "int64[2]", "-inf"}));
}

TEST_P(Elementwise, AMaskStandsForOnesAndZeros) {
  const Tensor x = floats({2, 2}, {3, -1, 2, 5});
  const Tensor state = Tensor::zeros({2, 2});
  const auto uses = [&](const Tensor& v) {
    const Tensor mask = v > 0;
    assign(state, mask);
    return Tensors{mask,
                   v * mask,
                   1 - mask,
                   mask + mask,
                   mask * 2,
                   sum(mask),
                   mean(eq(v, 2)),
                   max(mask, 1),
                   matmul(mask, v),
                   linear(v, mask),
                   concat({mask, v}, 0),
                   mse(v, mask),
                   l1_loss(mask, v),
                   where(1 - mask, v, mask),
                   masked_fill(mask, 1 - mask, -2),
                   constant(mask.type(), 0.5),
                   state};
  };
  const std::vector<std::vector<float>> expected{{1, 0, 1, 1},
                                                 {3, 0, 2, 5},
                                                 {0, 1, 0, 0},
                                                 {2, 0, 2, 2},
                                                 {2, 0, 2, 2},
                                                 {3},
                                                 {0.25},
                                                 {1, 1},
                                                 {3, -1, 5, 4},
                                                 {3, 2, 2, 7},
                                                 {1, 0, 1, 1, 3, -1, 2, 5},
                                                 {5.5},
                                                 {2},
                                                 {1, -1, 1, 1},
                                                 {1, -2, 1, 1},
                                                 {0.5, 0.5, 0.5, 0.5},
                                                 {1, 0, 1, 1}};
  for (const Tensors& found : {uses(x), step_in(Precision::fp32, uses)(x)}) {
    for (size_t index = 0; index < expected.size(); ++index)
      EXPECT_EQ(found.at(index).to_vector(), expected[index]) << index;
  }
}

TEST_P(Elementwise, LayersTakeAMaskAsTheyTakeItsFloats) {
  const auto uses = [](const Tensor& x) {
    const Tensor images = reshape(x, {1, 1, 2, 2});
    const Tensor row = select(x, 0, 0);
    const Tensor generator = make_generator(1);
    const auto ones = [] { return Tensor::full({2}, 1); };
    return Tensors{conv2d(images, images),
                   conv_transpose2d(images, images),
                   max_pool2d(images, {.kernel = 2}),
                   avg_pool2d(images, {.kernel = 2}),
                   global_avg_pool(images),
                   layer_norm(x, row, row),
                   batch_norm(x, row, row, ones(), ones(), {.training = true}),
                   softmax(x, 1),
                   log_softmax(x, 1),
                   argmax(x, 1),
                   dropout(x, 0.5, generator),
                   rand_like(x, generator),
                   randn_like(x, generator),
                   embedding(integers({1}, {1}), x),
                   cross_entropy(x, integers({2}, {0, 1})),
                   mse(x, 1 - x),
                   binary_cross_entropy_with_logits(x, x),
                   scaled_dot_product_attention(x, x, x),
                   sum_to(x, {2}),
                   pow(x, 2),
                   clamp(x, 0.25, 0.5),
                   leaky_relu(-x)};
  };
  const Tensor mask = Tensor::from<bool>({2, 2}, {true, false, true, true});
  const Tensors found = uses(mask), expected = uses(as_float(mask));
  for (size_t index = 0; index < expected.size(); ++index)
    EXPECT_TRUE(holds(found[index], values_of(expected[index]), 1e-6)) << index;
}

TEST_P(Elementwise, AutocastsListIsComputedInFloat32) {
  const Tensor identity = floats({2, 2}, {1, 0, 0, 1});
  const Tensors found = step_in(Precision::mixed_fp16, [&](const Tensor& input) {
    const Tensor x = matmul(input, identity);
    const Tensor wide = x.to(DType::float32);
    return Tensors{x / sqrt(mean(pow(x, 2), {-1}, true) + 1e-6),
                   x * rsqrt(mean(square(x), {-1}, true)),
                   wide * wide,
                   x * x,
                   3e7 / x,
                   log(exp(x * 0.125))};
  })(floats({1, 2}, {300, 400}));
  EXPECT_TRUE(holds(found[0], {0.8485, 1.1314}, 1e-4));
  EXPECT_TRUE(holds(found[1], {0.8485, 1.1314}, 1e-4));
  EXPECT_TRUE(holds(found[2], {90'000, 160'000}));
  EXPECT_TRUE(holds(found[3], {infinity, infinity}));
  EXPECT_TRUE(holds(found[4], {100'000, 75'000}));
  EXPECT_TRUE(holds(found[5], {37.5, 50}, 1e-5));
}

TEST_P(Elementwise, ACastInsideAStepRoundsAndPassesTheGradient) {
  const Tensors found = step_in(Precision::fp32, [](const Tensor& x) {
    const Tensor y = cast(x, DType::bfloat16) * 2;
    return Tensors{y, gradients(sum(y), {x})[0], x.to(DType::int64), cast(x - 257, DType::boolean)};
  })(floats({2}, {257, -0.5}));
  EXPECT_TRUE(holds(found[0], {512, -1}));
  EXPECT_TRUE(holds(found[1], {2, 2}));
  EXPECT_EQ(whole(found[2]), (Whole{257, 0}));
  EXPECT_EQ(found[3].to_vector<bool>(), (std::vector{false, true}));
}

TEST_P(Elementwise, ApproximationsAreGoodToFloat32) {
  const auto check = [](Tensor (*function)(const TensorArg&), double (*exact)(double), double largest) {
    // From 1e-30 up, and four times as many from 1/16 up.
    const Tensor x = generate({5000}, [&, next = 0.0]() mutable {
      const bool is_wide = ++next <= 1000;
      const double least = is_wide ? 1e-30 : 0.0625;
      return least * std::pow(largest / least, is_wide ? next / 1000 : (next - 1000) / 4000);
    });
    const std::vector<double> at = values_of(x), found = values_of(function(x));
    double worst = 0;
    for (size_t i = 0; i < at.size(); ++i) worst = std::max(std::abs(found[i] / exact(at[i]) - 1), worst);
    return worst;
  };
  EXPECT_LT(check(log, [](double v) { return std::log(v); }, 1e38), 3e-7);
  EXPECT_LT(check(log1p, [](double v) { return std::log1p(v); }, 1e38), 3e-7);
  EXPECT_LT(check(erf, [](double v) { return std::erf(v); }, 6), 3e-7);
}

INSTANTIATE_TEST_SUITE_P(, Elementwise, ::testing::ValuesIn(devices_under_test()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace plumb::test
