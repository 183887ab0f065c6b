#include "core/remote_device.h"

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/optimizer.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

class Remote : public ::testing::Test {
 protected:
  /// A step that adds its input to `total` and returns the new total, doubled.
  auto accumulator(const std::shared_ptr<Device>& on) const {
    return compile(on, [this](const Tensor& x) {
      assign(total, total + x);
      return total * 2;
    });
  }

  const std::shared_ptr<RemoteDevice> device = std::make_shared<RemoteDevice>();
  const Tensor total = Tensor::zeros({});
  const Tensor one = Tensor::full({}, 1);
};

TEST_F(Remote, OpsOutsideATraceRunThere) {
  const DeviceScope scope(device);
  const Tensor y = counting({1, 2, 1, 2}) + 1;
  EXPECT_FALSE(y.storage()->on_host());
  EXPECT_THAT(y.to_vector(), ::testing::ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(y.clone().storage()->on_host());
  EXPECT_TRUE(refuses([&] { y.data(); }, {"on a device", "clone()"}));
}

TEST_F(Remote, AStepWaitsOnlyWhenAResultIsRead) {
  auto step = accumulator(device);
  const Tensor result = step(one);
  EXPECT_GT(device->remote().waiting(), 0U);
  EXPECT_EQ(result.item(), 2);
  EXPECT_EQ(device->remote().waiting(), 0U);
}

TEST_F(Remote, ReplaysQueueUpWithoutBeingRecordedAgain) {
  one.storage()->move_to(device->memory());
  auto step = accumulator(device);
  Tensors results{step(one)};
  const size_t per_step = device->remote().waiting();
  for (int count = 0; count < 3; ++count) results.push_back(step(one));
  EXPECT_EQ(device->remote().waiting(), 4 * per_step);
  EXPECT_EQ(device->recordings(), 1);
  for (int count = 0; count < 4; ++count) EXPECT_EQ(results[count].item(), 2 * (count + 1));
}

TEST_F(Remote, HostWritesAreOrderedAfterQueuedWork) {
  auto step = accumulator(device);
  const Tensor first = step(one);
  total.copy_from(Tensor::full({}, 10));
  EXPECT_EQ(step(one).item(), 22);
  EXPECT_EQ(first.item(), 2);
}

TEST_F(Remote, StateFollowsTheDeviceThatUsesIt) {
  auto there = accumulator(device);
  auto here = accumulator(reference_device());
  for (int round = 0; round < 3; ++round) {
    there(one);
    EXPECT_FALSE(total.storage()->on_host());
    here(one);
    EXPECT_TRUE(total.storage()->on_host());
  }
  EXPECT_EQ(total.item(), 6);
}

TEST_F(Remote, TrainsToTheSameBitsAsTheHost) {
  const auto train = [](const std::shared_ptr<Device>& on) {
    Random random(1);
    const BareOptimizer adam(random_normal({3, 2, 3, 3}, random), plain_adam, 0.01);
    const Tensor generator = make_generator(2);
    auto step = compile(on, [&](const Tensor& images, const Tensor& labels) {
      const Tensor loss =
          cross_entropy(flatten(dropout(conv2d(images, adam.weight), 0.25, generator)), labels);
      adam.step(gradients(loss, {adam.weight})[0]);
      return loss;
    });
    // The larger batch makes the arena grow while work is still queued.
    for (const int64_t rows : {2, 2, 9, 2, 9})
      step(random_normal({rows, 2, 4, 4}, random), Tensor::full({rows}, 5, DType::int64));
    return adam.weight.clone();
  };
  EXPECT_TRUE(same_bits(train(device), train(reference_device())));
}

}  // namespace
}  // namespace plumb::test
