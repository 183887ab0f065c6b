#include <cstdlib>

#include "cpu/processor.h"
#include "kernels/devices_under_test.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/resize.h"
#include "plumb/kernels/devices.h"
#include "support/optimizer.h"
#include "support/tensors.h"

// Faults that other engines have shipped, each reduced to a small input whose right answer is known.

namespace plumb::test {
namespace {

class OnDevice : public ::testing::TestWithParam<NamedDevice> {
 protected:
  static const std::shared_ptr<Device>& device() { return GetParam().device; }

  /// The value of `function` at x, and the gradient of its sum.
  static Tensors with_gradient(const std::function<Tensor(Tensor)>& function, const Tensor& x) {
    return compile(device(), [&](const Tensor& input) {
      const Tensor y = function(input);
      return Tensors{y, gradients(sum(y), {input})[0]};
    })(x);
  }

 private:
  DeviceScope scope_{device()};
};

class Pitfall : public OnDevice {};
/// Those that the float64 reference has no part in.
class CpuPitfall : public OnDevice {};

Tensor pool_2x2(const Tensor& x) { return max_pool2d(x, {.kernel = 2}); }

/// The same values in 19 channels, enough to fill a vector and leave a tail.
std::vector<double> in_every_channel(const std::vector<double>& values) {
  std::vector<double> all;
  for (int channel = 0; channel < 19; ++channel) all.insert(all.end(), values.begin(), values.end());
  return all;
}

Tensor window_of(const std::vector<double>& values) {
  return Tensor::from<double>({1, 19, 2, 2}, in_every_channel(values)).to(DType::float32);
}

RecurrentWeights unit_lstm() {
  return {Tensor::full({4, 1}, 1), Tensor::full({4, 1}, 1), Tensor::zeros({4}), Tensor::zeros({4})};
}

TEST_P(Pitfall, LargeLogits) {
  EXPECT_NEAR(cross_entropy(floats({1, 2}, {1e8, 1e8}), integers({1}, {0})).item(), 0.693147, 1e-6);
  const Tensors results = with_gradient([](const Tensor& x) { return cross_entropy(x, integers({1}, {0})); },
                                        floats({1, 3}, {-431, 279, 427}));
  EXPECT_EQ(results[0].item(), 858);
  EXPECT_TRUE(holds(results[1], {-1, 0, 1}, 1e-6));
}

TEST_P(Pitfall, IgnoredLabelsAndInfiniteLogits) {
  const auto loss_at = [](const std::vector<int64_t>& labels, const CrossEntropyOptions& options = {}) {
    return with_gradient([&](const Tensor& x) { return CrossEntropyLoss(options)(x, integers({2}, labels)); },
                         floats({2, 3}, {0, -infinity, 0, 0, 0, 0}));
  };
  const Tensors one = loss_at({0, -100});
  EXPECT_TRUE(holds(one[0], {0.693147}, 1e-6));
  EXPECT_TRUE(holds(one[1], {-0.5, 0, 0.5, 0, 0, 0}, 1e-6));
  const Tensors none = loss_at({-100, -100});
  EXPECT_TRUE(holds(none[0], {not_a_number}));
  EXPECT_TRUE(holds(none[1], {0, 0, 0, 0, 0, 0}));
  const Tensors impossible = loss_at({1, -100});
  EXPECT_TRUE(holds(impossible[0], {infinity}));
  EXPECT_TRUE(holds(impossible[1], {0.5, -1, 0.5, 0, 0, 0}, 1e-6));
  EXPECT_TRUE(holds(loss_at({-100, 1}, {.reduction = Reduction::none, .label_smoothing = 0.1})[0],
                    {0, 1.098612}, 1e-6));
  EXPECT_TRUE(
      refuses([&] { CrossEntropyLoss({.ignore_index = 0})(Tensor::zeros({1, 3}), integers({1}, {-100})); },
              {"label -100"}));
}

TEST_P(Pitfall, WindowsOfUnevenSize) {
  const Tensor x = floats({1, 1, 1, 5}, {1, 2, 4, 8, 16});
  const Tensor four = floats({1, 1, 1, 4}, {1, 2, 4, 8});
  PoolOptions options{.kernel = {1, 3}, .stride = 2, .padding = {0, 1}, .ceil_mode = true};
  EXPECT_TRUE(holds(avg_pool2d(four, options), {1, 14.0 / 3, 4}, 1e-6));
  options.count_include_pad = false;
  EXPECT_TRUE(holds(avg_pool2d(four, options), {1.5, 14.0 / 3, 8}, 1e-6));
  // A fourth window would start on the padding.
  EXPECT_TRUE(holds(max_pool2d(x, {.kernel = {1, 2}, .padding = {0, 1}, .ceil_mode = true}), {1, 4, 16}));
  EXPECT_TRUE(holds(adaptive_avg_pool2d(x, {1, 3}), {1.5, 14.0 / 3, 12}, 1e-6));
  EXPECT_TRUE(holds(adaptive_max_pool2d(x, {1, 3}), {2, 8, 16}));
  EXPECT_TRUE(holds(interpolate(x, {.size = Size2{1, 3}}), {1, 2, 8}));
  EXPECT_TRUE(
      holds(interpolate(x, {.size = Size2{1, 2}, .mode = Interpolation::bilinear}), {1.75, 10}, 1e-6));
}

TEST_P(Pitfall, CancellationInVariance) {
  const std::vector<float> values{10000, 10001, 10002, 10003};
  const std::vector<double> expected{-1.34164, -0.44721, 0.44721, 1.34164};
  const Tensor running_var = Tensor::zeros({1});
  EXPECT_TRUE(holds(batch_norm(floats({4, 1}, values), Tensor::full({1}, 1), Tensor::zeros({1}),
                               Tensor::zeros({1}), running_var, {.training = true}),
                    expected, 1e-5));
  EXPECT_NEAR(running_var.item(), 0.1 * 5 / 3, 1e-6);
  EXPECT_TRUE(
      holds(layer_norm(floats({1, 4}, values), Tensor::full({4}, 1), Tensor::zeros({4})), expected, 1e-5));
  EXPECT_TRUE(holds(group_norm(floats({1, 2, 2}, values), 1), expected, 1e-5));
  const Tensor many = generate({1, 2, 5000}, [next = 0]() mutable { return 1e6 + next++ % 2 * 2; });
  EXPECT_TRUE(holds(abs(group_norm(many, 1, {}, {}, 0)), std::vector<double>(10000, 1), 1e-5));
}

TEST_P(Pitfall, OneValuePerChannelIsRefused) {
  const Tensor ones = Tensor::full({3}, 1);
  EXPECT_TRUE(refuses(
      [&] { batch_norm(Tensor::zeros({1, 3}), ones, ones, ones.clone(), ones.clone(), {.training = true}); },
      {"batch_norm", "more than one value"}));
}

TEST_P(Pitfall, LongSumsKeepTheirSmallTerms) {
  const Tensor tenths = Tensor::full({1 << 19, 2}, 0.1);
  EXPECT_TRUE(holds(sum(tenths), {104857.6}, 0.02));
  EXPECT_TRUE(holds(sum(tenths, {0}), {52428.8, 52428.8}, 0.01));
}

TEST_P(Pitfall, TiesInMaxPoolingGoToTheFirst) {
  EXPECT_TRUE(holds(with_gradient(pool_2x2, window_of({1, 2, 2, 2}))[1], in_every_channel({0, 1, 0, 0})));
}

TEST_P(Pitfall, MaxPoolingKeepsNonFiniteValues) {
  const Tensors with_nan = with_gradient(pool_2x2, window_of({1, not_a_number, 5, 6}));
  EXPECT_TRUE(holds(with_nan[0], in_every_channel({not_a_number})));
  EXPECT_TRUE(holds(with_nan[1], in_every_channel({0, 1, 0, 0})));

  const Tensor lowest = window_of({-infinity, -infinity, -infinity, -infinity});
  const Tensors plain = with_gradient(pool_2x2, lowest);
  EXPECT_TRUE(holds(plain[0], in_every_channel({-infinity})));
  EXPECT_TRUE(holds(plain[1], in_every_channel({1, 0, 0, 0})));
  const Tensors padded =
      with_gradient([](const Tensor& x) { return max_pool2d(x, {.kernel = 2, .padding = 1}); }, lowest);
  EXPECT_TRUE(holds(padded[1], in_every_channel({1, 1, 1, 1})));
}

TEST_P(Pitfall, NanReachesTheLoss) {
  const Tensor label = integers({1}, {0});
  for (const float bad : {not_a_number, infinity}) {
    EXPECT_TRUE(std::isnan(cross_entropy(floats({1, 3}, {1, bad, 2}), label).item())) << bad;
  }
  const Tensor image = window_of({1, not_a_number, 2, 3});
  const Tensors results = with_gradient(
      [&](const Tensor& x) {
        return cross_entropy(
            flatten(pool_2x2(relu(conv2d(x, Tensor::full({19, 19, 3, 3}, -1), {}, {.padding = 1})))), label);
      },
      image);
  EXPECT_TRUE(std::isnan(results[0].item()));
  EXPECT_TRUE(
      std::isnan(recurrent(Cell::lstm, floats({1, 2, 1}, {not_a_number, 1}), unit_lstm()).last.item()));
}

TEST_P(Pitfall, PaddingDoesNotAdvanceARecurrentState) {
  for (const bool reverse : {false, true}) {
    EXPECT_NEAR(recurrent(Cell::lstm, floats({1, 1, 1}, {1}), unit_lstm(), {}, reverse).last.item(), 0.369606,
                1e-6);
    const RecurrentResult padded = recurrent(Cell::lstm, floats({2, 3, 1}, {1, 0, 0, 1, 0, 0}), unit_lstm(),
                                             integers({2}, {1, 0}), reverse);
    EXPECT_TRUE(holds(padded.last, {0.369606, 0}, 1e-6));
    EXPECT_TRUE(holds(padded.sequence, {0.369606, 0, 0, 0, 0, 0}, 1e-6));
  }
}

TEST_P(Pitfall, GruResetsAfterTheRecurrentProduct) {
  // The first input shuts the update gate and saturates the candidate, which drives the state to 1.
  const RecurrentWeights weights{floats({3, 1}, {0, -50, 50}), floats({3, 1}, {0, 0, 1}), Tensor::zeros({3}),
                                 floats({3}, {0, 0, 1})};
  EXPECT_TRUE(holds(recurrent(Cell::gru, floats({1, 2, 1}, {1, 0}), weights).sequence, {1, 0.880797}, 1e-6));
}

TEST_P(Pitfall, AdamLeavesAWeightWithNoGradientAlone) {
  const BareOptimizer adam(floats({3}, {1, -2, 0.5}), plain_adam, 1e-3);
  adam.step(Tensor::zeros({3}));
  EXPECT_TRUE(holds(adam.weight, {1, -2, 0.5}));
}

TEST_P(Pitfall, StepCountIsNotFrozenIntoAReplay) {
  const BareOptimizer adam(Tensor::zeros({1}), plain_adam, 1e-3);
  auto step = compile(device(), [&](const Tensor& gradient) { return adam.step(gradient); });
  for (int count = 0; count < 10; ++count) step(Tensor::full({1}, 1));
  EXPECT_NEAR(adam.weight.item(), -0.01, 1e-7);
  EXPECT_EQ(adam.steps.item(), 10);
}

TEST_P(Pitfall, RateIsNotFrozenIntoAReplay) {
  const BareOptimizer sgd(Tensor::zeros({1}), plain_sgd, 1,
                          {.kind = Schedule::step, .step_size = 1, .gamma = 0.5});
  auto step = compile(device(), [&](const Tensor& gradient) { return sgd.step(gradient); });
  for (const double rate : {1.0, 0.5, 0.25}) EXPECT_EQ(step(Tensor::full({1}, 1)).item(), rate);
  EXPECT_EQ(sgd.weight.item(), -1.75);
}

TEST_P(Pitfall, DropoutMaskIsNotFrozenIntoAReplay) {
  const Tensor generator = make_generator(3);
  const Tensor ones = Tensor::full({4000}, 1);
  auto step = compile(device(), [&](const Tensor& x) { return dropout(x, 0.5, generator); });
  const Tensor first = step(ones);
  const Tensor second = step(ones);
  // Independent masks of 0 and 2 have these means, give or take 0.03.
  EXPECT_NEAR(mean(first).item(), 1, 0.1);
  EXPECT_NEAR(mean(first * second).item(), 1, 0.1);
  generator.copy_from(make_generator(3));
  EXPECT_TRUE(same_bits(step(ones).clone(), first.clone()));
}

TEST_P(Pitfall, IndicesOutOfRangeAreRefused) {
  for (const int64_t bad : {int64_t{-1}, int64_t{4}, int64_t{1} << 32}) {
    const Tensor indices = integers({2}, {0, bad});
    const std::string value = std::to_string(bad);
    EXPECT_TRUE(refuses([&] { cross_entropy(Tensor::zeros({2, 4}), indices); },
                        {"label " + value, "row 1", "0 to 3"}));
    EXPECT_TRUE(refuses([&] { embedding(indices, Tensor::zeros({4, 2})); }, {"token id " + value, "0 to 3"}));
    EXPECT_TRUE(refuses([&] { recurrent(Cell::lstm, Tensor::zeros({2, 3, 1}), unit_lstm(), indices); },
                        {"length " + value, "0 to 3"}));
  }
}

TEST_P(Pitfall, StepWorksAgainAfterARefusal) {
  auto step =
      compile(device(), [](const Tensor& labels) { return cross_entropy(Tensor::zeros({1, 2}), labels); });
  EXPECT_THROW(step(integers({1}, {2})), InputError);
  EXPECT_TRUE(keeps_denormals());
  EXPECT_NEAR(step(integers({1}, {1})).item(), 0.693147, 1e-6);
}

TEST_P(Pitfall, TooManyValuesAreRefused) {
  const auto outer_sum = [](const Tensors& in) { return Tensors{in[0] + in[1]}; };
  const Types halves{{{Shape::max_values, 1}, DType::float32}, {{2}, DType::float32}};
  EXPECT_TRUE(refuses([&] { make_plan(trace(outer_sum, halves), *device()); }, {"more than 2^40 values"}));
}

TEST_P(CpuPitfall, DecayingMomentsAreFlushedToZero) {
  const Shape shape{1 << 18};
  const BareOptimizer adam(Tensor::zeros(shape), plain_adam, 1e-3);
  auto step = compile(device(), [&](const Tensor& gradient) { return adam.step(gradient); });
  // Repeated, since a worker may sleep through one step.
  for (int count = 0; count < 4; ++count) {
    adam.slots[0].copy_from(Tensor::full(shape, std::numeric_limits<float>::min()));
    step(Tensor::zeros(shape));
    ASSERT_TRUE(same_bits(adam.slots[0], Tensor::zeros(shape)));
  }
}

TEST_P(CpuPitfall, CallersFloatingPointModeIsLeftAlone) {
  EXPECT_EQ(relu(floats({}, {1})).item(), 1);
  EXPECT_TRUE(keeps_denormals());
  const cpu::FlushDenormals flush;
  EXPECT_EQ(relu(floats({}, {1})).item(), 1);
  EXPECT_FALSE(keeps_denormals());
}

TEST_P(CpuPitfall, OffsetsPast32BitsOfBytes) {
  const char* full = std::getenv("PLUMB_FULL_TESTS");  // NOLINT(concurrency-mt-unsafe)
  if (full == nullptr || std::string_view(full) != "1") GTEST_SKIP() << "needs 9 GiB; set PLUMB_FULL_TESTS=1";
  constexpr int64_t count = (int64_t{1} << 30) + 1;
  const Tensor x = Tensor::full({count}, -1);
  x.data().front() = 2;
  x.data().back() = 5;
  const Tensors results = compile(device(), [&] {
    const Tensor y = relu(x);
    return Tensors{sum(y), slice(y, 0, count - 2, count)};
  })();
  EXPECT_EQ(results[0].item(), 7);
  EXPECT_TRUE(holds(results[1], {0, 5}));
}

std::vector<NamedDevice> with_the_reference() {
  std::vector<NamedDevice> devices = devices_under_test();
  devices.push_back({"reference", reference_device()});
  return devices;
}

std::vector<NamedDevice> on_the_host() {
  std::vector<NamedDevice> devices = devices_under_test();
  std::erase_if(devices, [](const NamedDevice& named) { return named.device->memory() != host_memory(); });
  return devices;
}

INSTANTIATE_TEST_SUITE_P(, Pitfall, ::testing::ValuesIn(with_the_reference()),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CpuPitfall, ::testing::ValuesIn(on_the_host()),
                         ::testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CpuPitfall);

}  // namespace
}  // namespace plumb::test
