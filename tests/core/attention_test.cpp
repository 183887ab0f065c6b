#include "plumb/core/attention.h"

#include <cmath>

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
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
  const Tensors padded = attend({.mask = floats({3}, {0, 1, 1}), .is_causal = true});
  EXPECT_TRUE(holds(padded[0], {0, 12, 19.2}, 1e-5));
  EXPECT_TRUE(holds(padded[1], {0, -2.88, 2.88}, 1e-5));
}

}  // namespace
}  // namespace plumb::test
