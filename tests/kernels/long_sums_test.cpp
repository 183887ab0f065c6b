#include "kernels/devices_under_test.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/reference.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

// Sums of a million equal terms, whose roundings all go one way: one float32 chain would be off by 1%.

namespace plumb::test {
namespace {

constexpr int64_t terms = 1 << 20;
/// For a sum that is totalled in float64, and for a product, which adds float32 blocks as BLAS does.
constexpr double sum_tolerance = 1e-5;
constexpr double product_tolerance = 1e-4;

class LongSum : public ::testing::TestWithParam<NamedDevice> {
 protected:
  static Tensor filled(const Shape& shape, double value = 0.7) {
    return constant({shape, DType::float32}, value);
  }

  /// Whether every value is that close to `expected`, relatively.
  static ::testing::AssertionResult gives(const std::function<Tensor()>& function, double expected,
                                          double tolerance) {
    const std::vector<float> values = compile(GetParam().device, function)().to_vector();
    const auto [least, most] = std::ranges::minmax(values);
    return near({least, most}, {expected, expected}, tolerance * std::abs(expected));
  }

  /// The gradient of a weight of zeros, when that of every output is 0.7.
  static Tensor weight_gradient(const Shape& shape, const std::function<Tensor(const Tensor&)>& layer) {
    const Tensor weight = Tensor::zeros(shape);
    return gradients(sum(layer(weight)) * 0.7, {weight})[0];
  }
};
INSTANTIATE_TEST_SUITE_P(, LongSum, ::testing::ValuesIn(devices_under_test()),
                         ::testing::PrintToStringParamName());

TEST_P(LongSum, Averages) {
  for (const Shape& maps : {Shape{1, 1, 1024, 1024}, {2, 3, 8, 32768}, {1, 300, 64, 64}})
    EXPECT_TRUE(gives([&] { return global_avg_pool(filled(maps)); }, 0.7, sum_tolerance)) << maps.text();
  EXPECT_TRUE(gives([] { return mean(filled({terms})); }, 0.7, sum_tolerance));
  EXPECT_TRUE(gives([] { return mean(filled({terms, 2}), {0}); }, 0.7, sum_tolerance));
  EXPECT_TRUE(gives([] { return mse(filled({terms}), filled({terms}, 0)); }, 0.49, sum_tolerance));
}

TEST_P(LongSum, AWideWindowWithPaddingAveragesItsOwnPixels) {
  const Tensor x = sin(counting({2, 3, 23, 31}));
  const auto pool = [&](const std::shared_ptr<Device>& device) {
    return compile(device, [&] {
      return avg_pool2d(x, {.kernel = {17, 19}, .stride = Size2{5, 7}, .padding = {3, 8}});
    })();
  };
  EXPECT_TRUE(holds(pool(GetParam().device), values_of(pool(reference_device())), 1e-7));
}

TEST_P(LongSum, Norms) {
  const auto alternating = [] { return concat({filled({terms / 2, 1}), filled({terms / 2, 1}, 0.1)}, 1); };
  const auto layer_normed = [&](const Tensor& x) {
    return layer_norm(x, filled({terms}, 1), filled({terms}, 0), 0);
  };
  EXPECT_TRUE(gives([&] { return abs(layer_normed(reshape(alternating(), {1, terms}))); }, 1, sum_tolerance));
  // Adding the same to every output moves none of them.
  EXPECT_TRUE(gives(
      [&] {
        const Tensor x = reshape(alternating(), {1, terms});
        return gradients(sum(layer_normed(x)) * 0.7, {x})[0] + 1;
      },
      1, sum_tolerance));
  EXPECT_TRUE(gives(
      [&] {
        return abs(batch_norm(reshape(alternating(), {terms, 1}), filled({1}, 1), filled({1}, 0),
                              Tensor::zeros({1}), Tensor::zeros({1}), {.training = true, .eps = 1e-12}));
      },
      1, sum_tolerance));
}

TEST_P(LongSum, CrossEntropy) {
  const auto loss = [] {
    return cross_entropy(concat({filled({1, 1}, 0), filled({1, terms}, std::log(0.7))}, 1),
                         Tensor::zeros({1}, DType::int64));
  };
  EXPECT_TRUE(gives([&] { return exp(loss()); }, 1 + 0.7 * terms, sum_tolerance));
}

TEST_P(LongSum, TheGradientOfOneIdsEmbedding) {
  const auto look_up = [](const Tensor& table) {
    return embedding(Tensor::zeros({terms}, DType::int64), table);
  };
  EXPECT_TRUE(gives([&] { return weight_gradient({1, 3}, look_up); }, 0.7 * terms, sum_tolerance));
}

TEST_P(LongSum, Products) {
  for (const int64_t rows : {1, 7}) {
    EXPECT_TRUE(gives([&] { return linear(filled({rows, terms}), filled({2, terms}, 1)); }, 0.7 * terms,
                      product_tolerance))
        << rows;
  }
  EXPECT_TRUE(gives([] { return matmul(filled({2, terms / 2}), filled({terms / 2, 16}, 1)); }, 0.35 * terms,
                    product_tolerance));
}

TEST_P(LongSum, TheGradientsOfFilters) {
  const auto gradient_for = [](const Shape& x, const Shape& filters, int64_t groups) {
    return weight_gradient(
        filters, [&](const Tensor& weight) { return conv2d(filled(x, 1), weight, {}, {.groups = groups}); });
  };
  EXPECT_TRUE(gives([&] { return gradient_for({1, 2, 1, terms + 2}, {2, 1, 1, 3}, 2); }, 0.7 * terms,
                    product_tolerance));
  EXPECT_TRUE(gives([&] { return gradient_for({1, 2, terms + 2, 1}, {2, 1, 3, 1}, 2); }, 0.7 * terms,
                    product_tolerance));
  EXPECT_TRUE(gives([&] { return gradient_for({terms / 4, 2, 2, 2}, {2, 1, 1, 1}, 2); }, 0.7 * terms,
                    product_tolerance));
  EXPECT_TRUE(gives([&] { return gradient_for({1, 1, 1026, 1026}, {2, 1, 3, 3}, 1); }, 0.7 * terms,
                    product_tolerance));
  EXPECT_TRUE(gives([&] { return gradient_for({1, 2, 1024, 1024}, {2, 2, 1, 1}, 1); }, 0.7 * terms,
                    product_tolerance));
}

TEST_P(LongSum, ADepthwiseFilterMayBeAsLongAsItsMap) {
  for (const Size2 size : {Size2{1, 301}, Size2{301, 1}}) {
    const Tensor x = sin(counting({1, 2, size.h, size.w}));
    const auto results = [&](const std::shared_ptr<Device>& device) {
      return compile(device, [&] {
        const Tensor weight = cos(reshape(x, {2, 1, size.h, size.w}));
        const Tensor y =
            conv2d(x, weight, {}, {.stride = 2, .padding = {size.h - 1, size.w - 1}, .groups = 2});
        return gradients(mean(square(y)), {x})[0];
      })();
    };
    EXPECT_TRUE(holds(results(GetParam().device), values_of(results(reference_device())), 1e-4));
  }
}

TEST_P(LongSum, ATallDepthwiseFiltersGradientMeetsItsOwnPixels) {
  const Tensor x = sin(counting({2, 2, 1100, 2})) + 1;
  const auto gradient = [&](const std::shared_ptr<Device>& device) {
    return compile(device, [&] {
      const Tensor weight = Tensor::zeros({2, 1, 3, 1});
      const Tensor y =
          conv2d(x, weight, {}, {.stride = {2, 1}, .padding = {3, 0}, .dilation = 2, .groups = 2});
      return gradients(mean(y * slice(x, 2, 0, y.shape()[2])), {weight})[0];
    })();
  };
  EXPECT_TRUE(holds(gradient(GetParam().device), values_of(gradient(reference_device())), 1e-6));
}

}  // namespace
}  // namespace plumb::test
