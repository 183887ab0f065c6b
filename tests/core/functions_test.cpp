#include "plumb/core/functions.h"

#include <atomic>
#include <dlpack/dlpack.h>
#include <sstream>

#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/dlpack.h"
#include "plumb/kernels/devices.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

/// The function's value, and the gradient of its sum.
Tensors value_and_slope(const std::function<Tensor(const Tensor&)>& function, const Tensor& at) {
  return compile(cpu_device(), [&](const Tensor& x) {
    const Tensor y = function(x);
    return Tensors{y, gradients(sum(y), {x})[0]};
  })(at);
}

TEST(Functions, TakeWhatConvertsToANumber) {
  const std::atomic<int> count = 4;
  const std::vector<bool> flags{true};
  EXPECT_TRUE(holds(count * (Tensor::full({}, 3) / count) * std::vector(flags)[0], {3}));
  EXPECT_TRUE(holds(Tensor::full({}, 0x1p-64) * UINT64_MAX, {1}));
  EXPECT_TRUE(holds(Tensor::full({}, 0.25, DType::boolean), {0.25}));
}

TEST(Functions, HavePyTorchsValuesAndSlopesAtTheirKinks) {
  const Tensor x = floats({3}, {-2, 0, 1});
  const auto check = [&](const auto& function, const std::vector<double>& values,
                         const std::vector<double>& slopes) {
    const Tensors found = value_and_slope(function, x);
    EXPECT_TRUE(holds(found[0], values, 1e-6));
    EXPECT_TRUE(holds(found[1], slopes, 1e-6));
  };
  check([](const Tensor& v) { return abs(v); }, {2, 0, 1}, {-1, 0, 1});
  check([](const Tensor& v) { return clamp(v, -1, 1); }, {-1, 0, 1}, {0, 1, 1});
  check([](const Tensor& v) { return clipped_relu(v, 1); }, {0, 0, 1}, {0, 0, 0});
  EXPECT_TRUE(refuses([] { clipped_relu(Tensor::zeros({}), -1); }, {"clipped_relu", "-1"}));
  check([](const Tensor& v) { return leaky_relu(v, 0.5); }, {-1, 0, 1}, {0.5, 0.5, 1});
  check([](const Tensor& v) { return maximum(v, Tensor::zeros({})); }, {0, 0, 1}, {0, 0.5, 1});
  check([](const Tensor& v) { return minimum(v, Tensor::zeros({})); }, {-2, 0, 0}, {1, 0.5, 0});
  check([](const Tensor& v) { return pow(v, 3); }, {-8, 0, 1}, {12, 0, 3});
  check([](const Tensor& v) { return pow(v, 0); }, {1, 1, 1}, {0, 0, 0});
  check([](const Tensor& v) { return softplus(v); }, {0.126928, 0.693147, 1.313262},
        {0.119203, 0.5, 0.731059});
  check([](const Tensor& v) { return gelu(v); }, {-0.0455003, 0, 0.841345}, {-0.0852318, 0.5, 1.083315});
  check([](const Tensor& v) { return silu(v); }, {-0.238406, 0, 0.731059}, {-0.0907842, 0.5, 0.927671});
  check([](const Tensor& v) { return v * detach(v); }, {4, 0, 1}, {-2, 0, 1});
}

TEST(Functions, SoftmaxTakesHugeAndMaskedScores) {
  const Tensor scores = floats({2, 3}, {1e8, 1e8, -infinity, -431, 279, 427});
  EXPECT_TRUE(holds(softmax(scores, -1), {0.5, 0.5, 0, 0, 0, 1}, 1e-6));
  EXPECT_TRUE(holds(log_softmax(scores, 1), {-0.693147, -0.693147, -infinity, -858, -148, 0}, 1e-5));
  EXPECT_TRUE(holds(max(scores, 0), {1e8, 1e8, 427}));
  EXPECT_TRUE(holds(argmax(scores, 1), {0, 2}));
  EXPECT_TRUE(
      holds(masked_fill(floats({2}, {not_a_number, 3}), floats({2}, {1, 0}), -infinity), {-infinity, 3}));
}

TEST(Functions, LossesAreStableAndRefuseToBroadcast) {
  const Tensor target = floats({3}, {1, 0, 1});
  EXPECT_TRUE(
      holds(binary_cross_entropy_with_logits(floats({3}, {200, 200, 0}), target), {200.693147 / 3}, 1e-4));
  EXPECT_TRUE(holds(l1_loss(floats({3}, {0, 2, 1}), target), {1}, 1e-6));
  EXPECT_TRUE(refuses([&] { l1_loss(Tensor::zeros({3, 1}), target); }, {"l1_loss", "[3, 1]", "[3]"}));
}

TEST(Functions, MoveAxes) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(holds(transpose(x, 0, -1), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(holds(select(x, 1, -1), {2, 5}));
  EXPECT_EQ(unsqueeze(x, -1).shape(), (Shape{2, 3, 1}));
  EXPECT_TRUE(holds(stack({select(x, 0, 1), select(x, 0, 0)}, 1), {3, 0, 4, 1, 5, 2}));
  EXPECT_TRUE(holds(one_hot(integers({2}, {2, 0}), 3), {0, 0, 1, 1, 0, 0}));
  EXPECT_TRUE(holds(matmul(counting({1, 2, 1, 2}), counting({2, 2, 1})), {1, 13}));
  EXPECT_TRUE(
      holds(conv_transpose2d(floats({1, 1, 1, 2}, {1, 10}), counting({1, 1, 1, 3}), {}, {.stride = 2}),
            {0, 1, 2, 10, 20}));
}

TEST(Functions, NoiseHasItsDistributionAndChangesAtEachReplay) {
  const Tensor generator = make_generator(1);
  auto moments = compile(cpu_device(), [&](const Tensor& like) {
    const Tensor u = rand_like(like, generator);
    const Tensor z = randn_like(like, generator);
    return stack({mean(u), mean(u * u), mean(z), mean(z * z), mean(pow(z, 4)) / 10, mean(u * z)}, 0);
  });
  const Tensor first = moments(Tensor::zeros({200'000}));
  EXPECT_TRUE(holds(first, {0.5, 1.0 / 3, 0, 1, 0.3, 0}, 0.01));
  EXPECT_FALSE(same_bits(first, moments(Tensor::zeros({200'000}))));
}

TEST(Functions, SecondDerivativesAreRightOrRefused) {
  const auto slope_of = [](const auto& function) {
    return [=](const Tensor& x) { return gradients(sum(function(x)), {x})[0]; };
  };
  const Tensor x = floats({1}, {0.5});
  EXPECT_TRUE(
      holds(value_and_slope(slope_of([](const Tensor& v) { return tanh(v); }), x)[1], {-0.726862}, 1e-5));
  EXPECT_TRUE(
      holds(value_and_slope(slope_of([](const Tensor& v) { return sigmoid(v); }), x)[1], {-0.0575568}, 1e-5));
  EXPECT_TRUE(refuses([&] { value_and_slope(slope_of([](const Tensor& v) { return mse(v, v * v); }), x); },
                      {"mse has no second derivative"}));
}

TEST(CallSite, AMistakeNamesTheOpTheShapesAndTheLine) {
  const Tensor a = Tensor::zeros({2, 3});
  const auto here = [](int line) { return fmt::format("functions_test.cpp:{})", line); };
  EXPECT_TRUE(refuses([&] { matmul(a, a); }, {"matmul", "[2, 3]", here(__LINE__)}));
  EXPECT_TRUE(refuses([&] { a + Tensor::zeros({2}); }, {"add", "[2, 3]", "[2]", here(__LINE__)}));
  EXPECT_TRUE(refuses([&] { softmax(a, 2); }, {"[2, 3]", here(__LINE__)}));
  EXPECT_TRUE(refuses([&] { a.item(); }, {"item", "[2, 3]", here(__LINE__)}));

  const int inner = __LINE__ + 1;
  auto step = compile(cpu_device(), [](const Tensor& x) { return conv2d(x, x); });
  EXPECT_TRUE(refuses([&] { step(a); }, {"conv2d", here(inner)}));
  EXPECT_EQ(CallSite::text(), "");
}

TEST(TensorText, ShowsValuesInPyTorchsOrderAndShortensLargeTensors) {
  std::ostringstream out;
  out << floats({2, 2}, {1, -0.5, not_a_number, 1e-7});
  EXPECT_EQ(out.str(), "float32[2, 2]\n[[1, -0.5],\n [nan, 1e-07]]");
  EXPECT_EQ(counting({1, 2, 1, 2}).text(), "float32[1, 2, 1, 2]\n[[[[0, 1]],\n\n  [[2, 3]]]]");
  EXPECT_EQ(counting({2000}).text(), "float32[2000] [0, 1, 2, ..., 1997, 1998, 1999]");
  EXPECT_EQ(integers({}, {(int64_t{1} << 60) + 1}).text(), "int64[] 1152921504606846977");
}

TEST(DLPack, SharesValuesBothWaysAndOutlivesTheTensor) {
  DLManagedTensor* managed = to_dlpack(counting({1, 2, 2, 3}));
  const DLTensor& view = managed->dl_tensor;
  EXPECT_EQ(static_cast<float*>(view.data)[view.strides[1] + 2 * view.strides[3]], 8);
  const Tensor back = from_dlpack(managed);
  EXPECT_EQ(back.storage()->data(), view.data);
  EXPECT_TRUE(same_bits(back, counting({1, 2, 2, 3})));
}

TEST(DLPack, CarriesMasks) {
  const Tensor mask = Tensor::from<bool>({3}, {true, false, true});
  EXPECT_EQ(mask.text(), "bool[3] [true, false, true]");
  DLManagedTensor* managed = to_dlpack(mask);
  EXPECT_EQ(managed->dl_tensor.dtype.code, 6);
  EXPECT_EQ(managed->dl_tensor.dtype.bits, 8);
  EXPECT_TRUE(same_bits(from_dlpack(managed), mask));
}

TEST(DLPack, CopiesOtherLayoutsAndReleasesThemOnce) {
  std::vector<float> values{9, 0, 1, 2, 3, 4, 5};
  std::array<int64_t, 4> sizes{1, 2, 1, 3}, reversed{0, 3, 0, -1};
  int released = 0;
  DLManagedTensor managed{{values.data(), {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, sizes.data(), nullptr, 4},
                          &released,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  EXPECT_TRUE(holds(from_dlpack(&managed), {0, 1, 2, 3, 4, 5}));
  managed.dl_tensor.strides = reversed.data();
  managed.dl_tensor.byte_offset = 12;
  EXPECT_TRUE(holds(from_dlpack(&managed), {2, 1, 0, 5, 4, 3}));
  managed.dl_tensor.device.device_type = kDLCUDA;
  EXPECT_TRUE(refuses([&] { from_dlpack(&managed); }, {"device 2:0"}));
  EXPECT_EQ(released, 2);
}

}  // namespace
}  // namespace plumb::test
