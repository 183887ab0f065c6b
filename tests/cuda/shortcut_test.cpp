// What a step on a GPU saves from one run to the next, which must never show in its results.

#include <gmock/gmock.h>

#include "cuda/on_double.h"
#include "plumb/plumb.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

class Shortcuts : public OnDouble {
 protected:
  Tensor on_gpu(const std::vector<float>& values) const {
    Tensor tensor = floats({std::ssize(values)}, values);
    tensor.storage()->move_to(device->memory());
    return tensor;
  }

  const std::shared_ptr<Device> device = cuda_device();
};

TEST_F(Shortcuts, NothingIsCopiedForInputsThatAreThere) {
  auto step = compile(device, [](const Tensor& x) { return reshape(-reshape(x, {1, 2}), {2}); });
  const std::array inputs{on_gpu({1, 2}), on_gpu({3, 4})};
  for (int round = 0; round < 4; ++round) step(inputs[round % 2]);
  gpu::counters() = {};
  step(inputs[0]);
  const Tensor result = step(inputs[1]);
  EXPECT_EQ(gpu::counters().graph_launches, 2);
  EXPECT_EQ(gpu::counters().launches, 0);
  EXPECT_TRUE(holds(result, {-3, -4}));
  EXPECT_TRUE(holds(step(inputs[0]), {-1, -2}));
  EXPECT_TRUE(holds(result, {-3, -4}));
}

TEST_F(Shortcuts, AnInputMayBeReturnedAndAValueTwice) {
  Step step(device, [](const Tensors& in) {
    const Tensor y = -in[0];
    return Tensors{in[0], y, y};
  });
  const Tensors inputs{on_gpu({0})};
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    inputs[0].copy_from(floats({1}, {value}));
    const Tensors& results = step.run(inputs);
    EXPECT_EQ((std::array{results[0].item(), results[1].item(), results[2].item()}),
              (std::array<double, 3>{value, -value, -value}));
  }
}

TEST_F(Shortcuts, AStepMayTakeItsOwnResults) {
  Step step(device, [](const Tensors& in) { return Tensors{in[0] + in[1], -in[0]}; });
  const Tensors* results = &step.run(Tensors{on_gpu({1}), on_gpu({3})});
  for (int round = 0; round < 6; ++round) results = &step.run(*results);
  // Every sixth brings the pair back.
  EXPECT_EQ((*results)[0].item(), 4);
  EXPECT_EQ((*results)[1].item(), -1);
}

TEST_F(Shortcuts, AnInputThatIsStateKeepsTheValueThatItWasGivenWith) {
  const Tensor state = on_gpu({1});
  auto step = compile(device, [&](const Tensor& x) {
    assign(state, state * 2);
    return -x;
  });
  for (const double expected : {-1, -2, -4, -8}) EXPECT_EQ(step(state).item(), expected);
}

TEST_F(Shortcuts, AResultThatAnotherLibraryHoldsKeepsItsValues) {
  for (const std::shared_ptr<Device>& on : {device, cpu_device({.threads = 1})}) {
    auto step = compile(on, [](const Tensor& x) { return -x; });
    // As to_dlpack() does, this holds the values and not the tensor.
    const std::shared_ptr<void> shared = step(floats({1}, {1})).storage()->block();
    for (const float value : {2.0F, 3.0F, 4.0F}) EXPECT_EQ(step(floats({1}, {value})).item(), -value);
    float first = 0;
    on->memory()->copy(&first, shared.get(), sizeof(first));
    EXPECT_EQ(first, -1);
  }
}

TEST_F(Shortcuts, AResultWhoseTypeWasChangedIsNotUsedAgain) {
  auto step = compile(cpu_device({.threads = 1}), [](const Tensor& x) { return -x; });
  step(floats({2}, {1, 2})).store_as(DType::float64);
  EXPECT_EQ(step(floats({2}, {3, 4})).to_vector(), (std::vector<float>{-3, -4}));
}

/// The optimiser writes the 16-bit weights that the next step multiplies by.
class KeptWeights : public OnDouble {
 protected:
  /// Takes a step, which adds 1 to the weight, and returns the weight that it multiplied by.
  double weight_used(int64_t rows = 1) { return step(Tensor::full({rows, 1}, 1)).to_vector()[0]; }

  const std::shared_ptr<Device> device = cuda_device();
  const Tensor weight = Tensor::full({1, 1}, 1);
  const Optimizer sgd{Tensors{weight}, SgdOptions{.lr = 1}};
  Compiled<Tensor, const Tensor&> step{device,
                                       [this](const Tensor& x) {
                                         Tensor y = linear(x, weight);
                                         sgd.minimize(-mean(y));
                                         return y;
                                       },
                                       {Precision::mixed_bf16}};
};

TEST_F(KeptWeights, AreNotCastAgain) {
  for (const double expected : {1, 2, 3}) EXPECT_EQ(weight_used(), expected);
  gpu::counters() = {};
  EXPECT_EQ(weight_used(), 4);
  EXPECT_EQ(gpu::counters().graph_launches, 1);
  EXPECT_THAT(step.plan(Tensors{Tensor::zeros({1, 1})}).text(), ::testing::HasSubstr("update_and_cast"));
}

TEST_F(KeptWeights, FollowWhateverElseChangesTheWeights) {
  for (const double expected : {1, 2, 3}) EXPECT_EQ(weight_used(), expected);
  weight.copy_from(Tensor::full({1, 1}, 10));
  EXPECT_EQ(weight_used(), 10);
  EXPECT_EQ(weight_used(/*rows=*/2), 11);
  EXPECT_EQ(weight_used(), 12);

  auto doubling = compile(device, [&] { assign(weight, weight * 2); });
  for (const double expected : {26, 54}) {
    doubling();
    EXPECT_EQ(weight_used(), expected);
  }
  compile(cpu_device({.threads = 1}), [&] { assign(weight, weight * 2); })();
  EXPECT_EQ(weight_used(), 110);

  // As another library would, through DLPack.
  std::shared_ptr<void> shared = weight.storage()->block();
  EXPECT_EQ(weight_used(), 111);
  const float value = 5;
  device->memory()->copy(shared.get(), &value, sizeof(value));
  shared.reset();
  EXPECT_EQ(weight_used(), 5);
}

TEST_F(KeptWeights, FollowWeightsThatComeBackToTheSameAddress) {
  for (const double expected : {1, 2, 3}) EXPECT_EQ(weight_used(), expected);
  Storage& storage = *weight.storage();
  const std::optional<uint64_t> touches = storage.touches();
  void* const address = storage.data();
  // As a GPU's allocator may, it hands out the block that was just freed.
  static void* freed = nullptr;
  cuda::Runtime& runtime = gpu::machine().runtime;
  runtime.cudaFree = [](void* block) { return freed = block, cudaSuccess; };
  runtime.cudaMalloc = [](void** block, size_t /*bytes*/) { return *block = freed, cudaSuccess; };
  weight.store_as(DType::float64);
  weight.copy_from(Tensor::full({1, 1}, 10, DType::float64));
  weight.store_as(DType::float32);
  storage.move_to(device->memory());
  runtime = intact.runtime;
  ASSERT_EQ(storage.data(), address);
  // The count began again, and other steps may bring it to where it was.
  while (storage.touches() < touches) storage.data();
  EXPECT_EQ(weight_used(), 10);
}

}  // namespace
}  // namespace plumb::test
