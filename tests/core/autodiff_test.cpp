#include "plumb/core/autodiff.h"

#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

// Each op's own gradient rule is checked by the table of cases in tests/kernels.

namespace plumb::test {
namespace {

template <class Function>
Tensors run_on_a_pair(Function function) {
  return compile(reference_device(), function)(floats({2}, {1, 3}));
}

TEST(Gradients, AddUpOverEveryUse) {
  const Tensors results = run_on_a_pair([](const Tensor& x) { return gradients(sum(x * x + x), {x}); });
  EXPECT_TRUE(holds(results[0], {3, 7}));
}

TEST(Gradients, ReachWeightsAndValuesInBetween) {
  const Tensor weight = floats({2}, {5, 7});
  const Tensors results = run_on_a_pair([&](const Tensor& x) {
    const Tensor product = x * weight;
    return gradients(sum(product * 2), {weight, product, Tensor::zeros({3})});
  });
  EXPECT_TRUE(holds(results[0], {2, 6}));
  EXPECT_TRUE(holds(results[1], {2, 2}));
  EXPECT_TRUE(holds(results[2], {0, 0, 0}));
}

TEST(Gradients, RefuseWhatTheyCannotGive) {
  const Tensor weight = floats({2}, {5, 7});
  EXPECT_TRUE(refuses([&] { gradients(sum(weight), {weight}); }, {"compile()"}));
  EXPECT_TRUE(refuses([] { run_on_a_pair([](const Tensor& x) { return gradients(x, {x}); }); },
                      {"one", "float32[2]"}));
  const auto overwrites_first = [&](const Tensor& x) {
    const Tensor loss = sum(x * weight);
    assign(weight, x);
    return gradients(loss, {x});
  };
  EXPECT_TRUE(refuses([&] { run_on_a_pair(overwrites_first); }, {"updated in place"}));
}

}  // namespace
}  // namespace plumb::test
