#include "plumb/core/attention.h"

#include <cmath>

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/movement.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

TEST(Masks, ComeFromTokenIdsInsideAStep) {
  const Tensors found = compile(cpu_device(), [](const Tensor& ids) {
    return Tensors{ne(ids, 0), ids < 1.5, masked_fill(as_float(ids), ids, -1),
                   argmax(one_hot(ids, 50'000), -1)};
  })(integers({4}, {49'999, 0, 1, 2}));
  EXPECT_TRUE(holds(found[0], {1, 0, 1, 1}));
  EXPECT_TRUE(holds(found[1], {0, 1, 1, 0}));
  EXPECT_TRUE(holds(found[2], {-1, 0, -1, -1}));
  EXPECT_EQ(found[3].to_vector<int64_t>(), (std::vector<int64_t>{49'999, 0, 1, 2}));
  EXPECT_TRUE(holds(tril(floats({2, 3}, {1, 2, 3, 4, 5, 6})), {1, 0, 0, 4, 5, 0}));
  EXPECT_THROW(one_hot(integers({1}, {3}), 3), InputError);
}

TEST(Attention, WeighsTheKeysThatAQueryMaySee) {
  // Scaled by a half, the scores of the three keys are log 1, log 2 and log 3.
  const Tensor query = Tensor::full({1, 3, 4}, 0.5);
  const Tensor key = broadcast_to(log(floats({1, 3, 1}, {1, 2, 3})), {1, 3, 4});
  const Tensor value = floats({1, 3, 1}, {6, 12, 24});
  const auto attend = [&](const AttentionOptions& options) {
    return compile(cpu_device(), [&](const Tensor& keys) {
      const Tensor result = scaled_dot_product_attention(query, keys, value, options);
      return Tensors{result, sum(gradients(sum(result), {keys})[0], {2})};
    })(key);
  };
  EXPECT_TRUE(holds(attend({})[0], {17, 17, 17}, 1e-5));
  EXPECT_TRUE(holds(attend({.is_causal = true})[0], {6, 10, 17}, 1e-5));
  const Tensors padded = attend({.mask = floats({3}, {0, 1, 1}).to(DType::boolean), .is_causal = true});
  EXPECT_TRUE(holds(padded[0], {0, 12, 19.2}, 1e-5));
  EXPECT_TRUE(holds(padded[1], {0, -2.88, 2.88}, 1e-5));
}

TEST(Attention, RefusesOperandsThatDoNotFit) {
  const Tensor x = Tensor::zeros({2, 4, 3, 5});
  const auto refused = [&](const Tensor& shared, const AttentionOptions& options, const std::string& words) {
    return refuses([&] { scaled_dot_product_attention(x, shared, shared, options); },
                   {"scaled_dot_product_attention", words});
  };
  EXPECT_TRUE(refused(x, {.mask = Tensor::zeros({3, 3})},
                      "`.mask = mask > 0` for ones and zeros, or `.bias = mask`"));
  EXPECT_TRUE(refused(x, {.bias = Tensor::zeros({3, 4})}, "the bias, [3, 4], does not broadcast"));
  EXPECT_TRUE(refused(x, {.dropout = 0.5}, "needs a generator"));
  EXPECT_TRUE(refused(x, {.dropout = -1}, "from 0 to 1"));
  EXPECT_TRUE(refused(Tensor::zeros({2, 3, 3, 5}), {}, "heads divide"));
  EXPECT_TRUE(refused(Tensor::zeros({2, 4, 3, 6}), {}, "5 and 6, differ"));
  EXPECT_TRUE(refused(x, {.past = integers({3}, {0, 0, 0})}, "one for each row"));
  EXPECT_TRUE(refused(Tensor::zeros({2, 4, 8, 5}), {.past = integers({2}, {5, 6})}, "past length 6"));
}

TEST(Attention, OnViewsOfOneProductCopiesNothingAndStoresNoScores) {
  auto step = compile(cpu_device({.threads = 2}), [](const Tensor& product) {
    const Tensor parts = permute(reshape(product, {1, 1024, 3, 12, 64}), {2, 0, 3, 1, 4});
    const Tensors heads{select(parts, 0, 0), select(parts, 0, 1), select(parts, 0, 2)};
    const Tensor y = scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true});
    const auto joined = [](const Tensor& x) { return reshape(transpose(x, 1, 2), {1, 1024, 768}); };
    Tensors results = gradients(sum(square(joined(y))), heads);
    std::ranges::transform(results, results.begin(), joined);
    return results;
  });
  const Plan& plan = step.plan(Tensors{Tensor::zeros({1, 1024, 3 * 768})});
  // The gradient of the sum is one value, which may be spread by a copy.
  const auto moves_a_tensor = [](const Node& node) {
    return node.op.is<ops::Copy>() && node.inputs[0].buffer().shape.count() > 1;
  };
  EXPECT_TRUE(std::ranges::none_of(plan.graph.nodes, moves_a_tensor)) << plan.text();
  EXPECT_LT(plan.arena.bytes, 30'000'000);
}

TEST(Attention, InMixedPrecisionCopiesNoCache) {
  const Tensor cache = Tensor::zeros({1, 2, 4096, 16});
  const auto attend = [&](const Tensor& query, const Tensor& past) {
    return scaled_dot_product_attention(query, cache, cache, {.past = past});
  };
  auto step = compile(cpu_device({.threads = 1}), attend, {.precision = Precision::mixed_bf16});
  const Plan& plan = step.plan(Tensors{Tensor::zeros({1, 2, 1, 16}), integers({1}, {7})});
  EXPECT_LT(plan.arena.bytes, cache.type().bytes() / 4) << plan.text();
}

}  // namespace
}  // namespace plumb::test
