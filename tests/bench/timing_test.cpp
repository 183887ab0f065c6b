#include "plumb/bench/timing.h"

#include <gmock/gmock.h>
#include <utility>

#include "plumb/bench/profile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"

namespace plumb {
namespace {

/// Like a GPU, it takes work at once and does it later: its clock moves only while someone waits.
class DeferringDevice final : public Device {
 public:
  void enqueue(double seconds) { queued_ += seconds; }
  void synchronize() override { now_ += std::exchange(queued_, 0); }
  Clock clock() const {
    return [this] { return now_; };
  }

  std::string description() const override { return "deferring"; }
  bool fuses(const Node& /*node*/) const override { return false; }
  std::vector<Kernel> candidates(const Node& /*node*/) const override { return {}; }
  const std::shared_ptr<Memory>& memory() const override { return host_memory(); }
  Replay record(std::vector<Launch> /*launches*/) override { return {}; }

 private:
  double queued_ = 0;
  double now_ = 0;
};

class TimingTest : public testing::Test {
 protected:
  /// `cost` gives the seconds of each step, by its number.
  StepTime time(const std::function<double(int)>& cost, double seconds) {
    int step = 0;
    return time_steps(device, [&] { device.enqueue(cost(step++)); },
                      {.seconds = seconds, .clock = device.clock()});
  }

  DeferringDevice device;
};

TEST_F(TimingTest, SkippedStepsTakeTimeButDoNotCount) {
  int64_t taken = 0;
  const auto step = [&] {
    device.enqueue(1);
    ++taken;
  };
  const StepTime time =
      time_steps(device, step, {.clock = device.clock(), .skipped_steps = [&] { return (taken + 1) / 2; }});
  EXPECT_EQ(time.median, 2);
  EXPECT_EQ(time.skipped_steps, time.windows);
  EXPECT_THROW(time_steps(device, step, {.clock = device.clock(), .skipped_steps = [&] { return taken; }}),
               Error);
}

TEST_F(TimingTest, TwiceTheStepsTakeTwiceTheTime) {
  const auto step = [&] { device.enqueue(0.25); };
  EXPECT_EQ(time_window(device, step, 10, device.clock()), 2.5);
  EXPECT_EQ(time_window(device, step, 20, device.clock()), 5.0);
}

TEST_F(TimingTest, WorkQueuedBeforeTheWindowDoesNotCount) {
  device.enqueue(100);
  EXPECT_EQ(time_window(device, [&] { device.enqueue(1); }, 3, device.clock()), 3);
}

TEST_F(TimingTest, WarmUpDoesNotCount) {
  const StepTime result = time([](int step) { return step == 0 ? 500 : 1; }, 1000);
  EXPECT_EQ(result.median, 1);
  EXPECT_EQ(result.high, 1);
  EXPECT_EQ(result.steps_per_window, 100);
  EXPECT_EQ(result.windows, 10);
}

TEST_F(TimingTest, PeriodicCostsCount) {
  EXPECT_NEAR(time([](int step) { return step % 10 == 9 ? 11 : 1; }, 10'000).median, 2, 0.05);
}

TEST_F(TimingTest, OneDisturbanceMovesOnlyTheHigh) {
  const StepTime result = time([](int step) { return step == 500 ? 101 : 1; }, 1000);
  EXPECT_EQ(result.low, 1);
  EXPECT_EQ(result.median, 1);
  EXPECT_EQ(result.high, 2);
}

TEST_F(TimingTest, SlowStepsStillGetFiveWindows) {
  const StepTime result = time([](int /*step*/) { return 60; }, 1);
  EXPECT_EQ(result.median, 60);
  EXPECT_EQ(result.windows, 5);
}

TEST_F(TimingTest, RefusesToMeasureForNoTime) {
  EXPECT_THROW(time([](int /*step*/) { return 1; }, 0), InputError);
}

TEST(ProfileKernels, ListsEachKernelOnceAndTakesRealSteps) {
  const Tensor total = Tensor::zeros({2, 2});
  auto step = compile(reference_device(), [&](const Tensor& x) {
    const Tensor product = matmul(x, x);
    assign(total, total + product);
    return product;
  });
  const std::vector<KernelTime> kernels = profile_kernels(step, Tensors{Tensor::full({2, 2}, 1)}, 3);
  ASSERT_EQ(kernels.size(), 3);
  EXPECT_THAT(kernels[0].node, testing::HasSubstr("matmul"));
  EXPECT_EQ(kernels[0].flops, 16);
  EXPECT_THAT(total.to_vector(), testing::Each(6));
}

}  // namespace
}  // namespace plumb
