#include "plumb/core/compile.h"

#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

Tensor doubled(const Tensor& x) { return x * 2; }

TEST(Compile, TracesOnceForEachSetOfInputTypes) {
  int traces = 0;
  auto step = compile(reference_device(), [&](const Tensor& x, const Tensor& shift) {
    ++traces;
    return shift.defined() ? x + shift : -x;
  });
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(holds(step(floats({2}, {1, 2}), Tensor()), {-1, -2}));
    EXPECT_TRUE(holds(step(floats({2}, {3, 4}), Tensor()), {-3, -4}));
    EXPECT_TRUE(holds(step(floats({2}, {1, 2}), floats({}, {5})), {6, 7}));
    EXPECT_TRUE(holds(step(Tensor::full({2}, 1, DType::float64), Tensor()), {-1, -1}));
    // This one outgrows the arena that the others were bound to.
    EXPECT_TRUE(holds(step(Tensor::full({5000}, 1), Tensor()), std::vector<double>(5000, -1)));
    EXPECT_EQ(traces, 4);
  }
}

TEST(Compile, ResultsOutliveLaterCallsAndTheStep) {
  Tensors results;
  {
    auto step = compile(reference_device(), doubled);
    for (int value = 0; value < 5; ++value) results.push_back(step(Tensor::full({}, value)));
  }
  for (int value = 0; value < 5; ++value) EXPECT_EQ(results[value].item(), 2 * value);
}

TEST(Compile, TakesItsOwnResultAsInputAndReusesTwoBuffers) {
  auto step = compile(reference_device(), doubled);
  Tensor value = Tensor::full({}, 1);
  std::vector<std::weak_ptr<Storage>> buffers;
  for (int count = 0; count < 6; ++count) {
    value = step(value);
    buffers.push_back(value.storage());
  }
  EXPECT_EQ(value.item(), 64);
  for (size_t index = 2; index < buffers.size(); ++index) {
    EXPECT_NE(buffers[index].lock(), nullptr);
    EXPECT_EQ(buffers[index].lock(), buffers[index - 2].lock());
  }
}

TEST(Compile, ReadsAndUpdatesRealTensorsAtEveryReplay) {
  Tensor total = Tensor::zeros({});
  auto accumulate = compile(reference_device(), [&](const Tensor& x) {
    assign(total, total + x);
    return total;
  });
  const Tensor first = accumulate(floats({}, {1}));
  EXPECT_EQ(accumulate(floats({}, {2})).item(), 3);
  total.copy_from(floats({}, {10}));
  EXPECT_EQ(accumulate(floats({}, {2})).item(), 12);
  EXPECT_EQ(first.item(), 1);
}

TEST(Compile, AReshapeOfStateKeepsTheValuesItSaw) {
  const Tensor state = floats({2}, {1, 2});
  auto exchange = compile(reference_device(), [&](const Tensor& x) {
    const Tensor before = reshape(state, {1, 2});
    assign(state, x);
    return before;
  });
  EXPECT_TRUE(holds(exchange(floats({2}, {3, 4})), {1, 2}));
  EXPECT_TRUE(holds(state, {3, 4}));
}

TEST(Compile, PlanningRunsNothingAndProfilingRunsOneStep) {
  const Tensor total = Tensor::zeros({2, 2});
  Step step(reference_device(), [&](const Tensors& in) {
    assign(total, total + matmul(in[0], in[0]));
    return Tensors{};
  });
  const Tensors inputs{Tensor::full({2, 2}, 1)};
  EXPECT_EQ(step.plan(inputs).graph.flops(), 16);
  EXPECT_TRUE(holds(total, {0, 0, 0, 0}));
  const std::vector<KernelTime> times = step.profile(inputs);
  ASSERT_EQ(times.size(), 3U);
  EXPECT_THAT(times[0].node, ::testing::HasSubstr("matmul"));
  EXPECT_EQ(times[0].flops, 16);
  EXPECT_TRUE(holds(total, {2, 2, 2, 2}));
}

TEST(Compile, WorksAgainAfterAFailedTrace) {
  auto step = compile(reference_device(), [](const Tensor& x) { return x + Tensor::full({2}, 1); });
  EXPECT_THROW(step(Tensor::zeros({3})), InputError);
  EXPECT_TRUE(holds(step(Tensor::zeros({2})), {1, 1}));
}

TEST(Compile, RefusesMisuse) {
  const Tensor x = Tensor::zeros({2});
  auto inner = compile(reference_device(), doubled);
  auto outer = compile(reference_device(), [&](const Tensor& input) { return inner(input); });
  EXPECT_TRUE(refuses([&] { outer(x); }, {"call its function instead"}));
  auto writes_input = compile(reference_device(), [&](const Tensor& input) {
    assign(input, x);
    return input;
  });
  EXPECT_TRUE(refuses([&] { writes_input(x); }, {"assign", "real tensor"}));
  EXPECT_TRUE(refuses([] { compile(nullptr, doubled); }, {"needs a device"}));
}

}  // namespace
}  // namespace plumb::test
