#include "plumb/optim/optimizer.h"

#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

/// Its state is regrouped, and then saved and loaded, while it lies on the device.
Tensors after_heads_in_turn(const std::shared_ptr<Device>& device) {
  Tensors heads{counting({5}), counting({19})};
  const AdamW adam(heads, {.lr = 0.1});
  const auto loss = [&](int head) { return sum(square(heads[head] - 1)); };
  auto both = compile(device, [&] { adam.minimize(loss(0) + loss(1)); });
  auto second = compile(device, [&] { adam.accumulate(loss(1)); });
  auto update = compile(device, [&] { adam.step(); });
  for (int turn = 0; turn < 4; ++turn) {
    both();
    second();
    adam.load_state(turn % 2 == 0 ? adam.state() : adam.state({}));
    update();
  }
  return heads;
}

TEST(OptimizerOnGpu, LeavesIdleParametersAsTheCpuDoes) {
  const Tensors expected = after_heads_in_turn(cpu_device());
  const Tensors found = after_heads_in_turn(cuda_device());
  for (const int head : {0, 1}) EXPECT_TRUE(holds(found[head].clone(), values_of(expected[head]), 1e-5));
}

}  // namespace
}  // namespace plumb::test
