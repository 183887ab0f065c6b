#include <gmock/gmock.h>

#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"

namespace plumb::test {
namespace {

TEST(PlanCache, KeepsABoundedShareOfItsConstants) {
  std::vector<std::weak_ptr<Storage>> constants;
  auto step = compile(cpu_device({.threads = 1}), [&](const Tensor& x) {
    const Tensor table = Tensor::empty({{2 << 20}, DType::float32});
    constants.push_back(table.storage());
    return x + slice(table, 0, 0, x.shape()[0]);
  });
  for (int64_t length = 1; length <= 30; ++length) step(Tensor::zeros({length}));
  EXPECT_EQ(std::ranges::count(constants, false, &std::weak_ptr<Storage>::expired), 8);
}

TEST(PlanCache, DropsThePlanThatWasUsedLongestAgo) {
  int traces = 0;
  auto step = compile(cpu_device({.threads = 1}), [&](const Tensor& x) {
    ++traces;
    return x * 2;
  });
  for (int64_t length = 2; length <= 300; ++length) {
    step(Tensor::zeros({1}));
    step(Tensor::zeros({length}));
  }
  EXPECT_EQ(traces, 300);
  EXPECT_THAT(step(Tensor::full({2}, 4)).to_vector(), ::testing::ElementsAre(8, 8));
  EXPECT_EQ(traces, 301);
}

TEST(PlanCache, ATensorMadeInsideAStepStartsAfresh) {
  auto step = compile(cpu_device({.threads = 1}), [](const Tensor& x) {
    Tensor total = Tensor::full({2}, 1);
    assign(total, total + x);
    return total;
  });
  for (int call = 0; call < 3; ++call)
    EXPECT_THAT(step(Tensor::full({2}, 4)).to_vector(), ::testing::ElementsAre(5, 5));
}

TEST(PlanCache, AGeneratorMadeInsideAStepIsRefused) {
  auto step =
      compile(cpu_device({.threads = 1}), [](const Tensor& x) { return dropout(x, 0.5, make_generator(1)); });
  EXPECT_THAT([&] { step(Tensor::zeros({2})); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("a generator made inside a step")));
}

}  // namespace
}  // namespace plumb::test
