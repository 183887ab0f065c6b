#include "plumb/core/attention.h"

#include "kernels/devices_under_test.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

class AttentionOn : public ::testing::TestWithParam<NamedDevice> {
 protected:
  /// The result, and the gradients of its sum by the query, key, value and any bias.
  static Tensors attend(const Tensor& query, const Tensor& key, const Tensor& value,
                        const AttentionOptions& options) {
    Tensors operands{query, key, value};
    if (options.bias.defined()) operands.push_back(options.bias);
    return Step(GetParam().device,
                [&](const Tensors& in) {
                  AttentionOptions traced = options;
                  if (options.bias.defined()) traced.bias = in[3];
                  Tensors results{scaled_dot_product_attention(in[0], in[1], in[2], traced)};
                  for (const Tensor& gradient : gradients(sum(results[0]), in)) results.push_back(gradient);
                  return results;
                })
        .run(operands);
  }

  const Tensor zeros_ = Tensor::zeros({2, 1});
  const Tensor values_ = floats({2, 1}, {10, 20});
};

TEST_P(AttentionOn, ABiasIsAddedToTheScores) {
  const Tensors found = attend(zeros_, zeros_, values_, {.bias = floats({2, 2}, {0, -infinity, 0, 0})});
  EXPECT_TRUE(holds(found[0], {10, 15}, 1e-5));
  EXPECT_TRUE(holds(found[3], {1.5, 0.5}, 1e-6));
  EXPECT_TRUE(holds(found[4], {0, 0, -2.5, 2.5}, 1e-5));
}

TEST_P(AttentionOn, AHugeBiasOnAWholeRowLeavesItsGradientsRight) {
  const float lowest = std::numeric_limits<float>::lowest();
  const Tensors found =
      attend(zeros_, zeros_, values_, {.bias = floats({2, 2}, {lowest, lowest, -1e9, -1e9})});
  EXPECT_TRUE(holds(found[0], {15, 15}, 1e-5));
  EXPECT_TRUE(holds(found[3], {1, 1}, 1e-6));
}

TEST_P(AttentionOn, AQueryWithNoKeyGetsZerosAndGivesNoGradient) {
  const Tensor query = Tensor::full({1, 3}, 1);
  const Tensor keys = sin(counting({300, 3}));
  for (const AttentionOptions& options : {AttentionOptions{.mask = Tensor::zeros({300}, DType::boolean)},
                                          AttentionOptions{.bias = Tensor::full({300}, -infinity)}}) {
    for (const Tensor& found : attend(query, keys, keys, options))
      EXPECT_TRUE(holds(found, std::vector<double>(found.shape().count())));
  }
}

TEST_P(AttentionOn, LargeScoresDoNotOverflowAndNanIsKept) {
  EXPECT_TRUE(
      holds(attend(floats({2, 1}, {1000, -1000}), floats({2, 1}, {1, 2}), values_, {})[0], {20, 10}, 1e-5));
  EXPECT_TRUE(
      holds(attend(floats({2, 1}, {not_a_number, 0}), zeros_, values_, {})[0], {not_a_number, 15}, 1e-5));
}

TEST_P(AttentionOn, WhatACacheHoldsPastItsLengthIsNotRead) {
  Random random(3);
  const Tensor query = random_normal({1, 2, 2, 5}, random);
  const Tensor known = random_normal({1, 2, 300, 5}, random);
  const Tensor cache = concat({known, Tensor::full({1, 2, 400, 5}, not_a_number)}, 2);
  const AttentionOptions options{.past = integers({1}, {298})};
  const Tensors expected = attend(query, known, known, options);
  const Tensors found = attend(query, cache, cache, options);
  for (const int index : {0, 1}) EXPECT_TRUE(holds(found[index], values_of(expected[index]), 1e-5));
  for (const int index : {2, 3}) {
    const Tensor padded = concat({expected[index], Tensor::zeros({1, 2, 400, 5})}, 2);
    EXPECT_TRUE(holds(found[index], values_of(padded), 1e-5));
  }
}

TEST_P(AttentionOn, DropoutDrawsTheMaskOfTheFunction) {
  // Equal weights, and values that pick them out.
  const Tensor identity = generate({2, 40, 40}, [place = 0]() mutable { return place++ % 1600 % 41 == 0; });
  const Tensor found = attend(Tensor::zeros({2, 3, 1}), Tensor::zeros({2, 40, 1}), identity,
                              {.dropout = 0.25, .generator = make_generator(9)})[0];
  EXPECT_TRUE(
      holds(found, values_of(dropout(Tensor::full({2, 3, 40}, 0.025), 0.25, make_generator(9))), 1e-7));
}

INSTANTIATE_TEST_SUITE_P(, AttentionOn, ::testing::ValuesIn(devices_under_test()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace plumb::test
