#include "kernels/devices_under_test.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/reductions.h"
#include "support/tensors.h"

// Reductions and indexing on inputs whose results, PyTorch's, are known.

namespace plumb::test {
namespace {

class AlongAxes : public ::testing::TestWithParam<NamedDevice> {
 protected:
  static const std::shared_ptr<Device>& device() { return GetParam().device; }

  static Tensor gradient_of_sum(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
    return compile(device(),
                   [&](const Tensor& input) { return gradients(sum(function(input)), {input})[0]; })(x);
  }

 private:
  DeviceScope scope_{device()};
};
INSTANTIATE_TEST_SUITE_P(, AlongAxes, ::testing::ValuesIn(devices_under_test()),
                         ::testing::PrintToStringParamName());

TEST_P(AlongAxes, TheFirstOfEqualValuesWinsAndAmaxShares) {
  const Tensor x = floats({2, 3}, {1, 3, 3, 3, 0, 0});
  EXPECT_TRUE(holds(argmax(x, 1), {1, 0}));
  EXPECT_TRUE(holds(argmin(x, 1), {0, 1}));
  EXPECT_TRUE(holds(topk(x, 2).indices, {1, 2, 0, 1}));
  EXPECT_TRUE(holds(gradient_of_sum([](const Tensor& v) { return max(v, 1); }, x), {0, 1, 0, 1, 0, 0}));
  EXPECT_TRUE(holds(gradient_of_sum([](const Tensor& v) { return amax(v) * 3; }, x), {0, 1, 1, 1, 0, 0}));
}

TEST_P(AlongAxes, NanIsBothExtremesAndSortsLast) {
  const Tensor x = floats({4}, {1, not_a_number, -infinity, not_a_number});
  EXPECT_TRUE(holds(stack({max(x, 0), min(x, 0)}, 0), {not_a_number, not_a_number}));
  EXPECT_TRUE(holds(stack({argmax(x, 0), argmin(x, 0)}, 0), {1, 1}));
  EXPECT_TRUE(holds(topk(x, 4).indices, {1, 3, 0, 2}));
  EXPECT_TRUE(holds(topk(x, 3, 0, {.largest = false}).values, {-infinity, 1, not_a_number}));
}

TEST_P(AlongAxes, InfinitiesInExponentials) {
  const Tensor x = floats({4, 2}, {-infinity, 1e8, -infinity, -infinity, infinity, 0, not_a_number, 0});
  const float nan = not_a_number;
  EXPECT_TRUE(holds(softmax(x, 1), {0, 1, nan, nan, nan, nan, nan, nan}));
  EXPECT_TRUE(holds(log_softmax(x, 1), {-infinity, 0, nan, nan, nan, nan, nan, nan}));
  EXPECT_TRUE(holds(logsumexp(x, {1}), {1e8, -infinity, infinity, nan}));
  EXPECT_TRUE(
      holds(gradient_of_sum([](const Tensor& v) { return logsumexp(v); }, floats({3}, {1e8, -infinity, 1e8})),
            {0.5, 0, 0.5}));
}

TEST_P(AlongAxes, IntegersAreExact) {
  constexpr int64_t large = (int64_t{1} << 60) + 1;
  const Tensor x = integers({3}, {large, large + 1, -large});
  using Values = std::vector<int64_t>;
  EXPECT_EQ(sum(x).to_vector<int64_t>(), Values{large + 1});
  EXPECT_EQ(cumsum(x, 0).to_vector<int64_t>(), (Values{large, 2 * large + 1, large + 1}));
  EXPECT_EQ(max(x, 0).to_vector<int64_t>(), Values{large + 1});
  EXPECT_EQ(min(x, 0).to_vector<int64_t>(), Values{-large});
  EXPECT_EQ(scatter_add(x, 0, integers({2}, {0, 0}), x).to_vector<int64_t>(),
            (Values{3 * large + 1, large + 1, -large}));
}

TEST_P(AlongAxes, Masks) {
  const Tensor mask = integers({3, 3}, {0, 1, 1, 1, 1, 1, 0, 0, 0}).to(DType::boolean);
  EXPECT_EQ(cumsum(mask, 1).to_vector<int64_t>(), (std::vector<int64_t>{0, 1, 2, 1, 2, 3, 0, 0, 0}));
  EXPECT_EQ(sum(mask, {1}).to_vector(), (std::vector<float>{2, 3, 0}));
  EXPECT_TRUE(holds(any(mask, {1}), {1, 1, 0}));
  EXPECT_TRUE(holds(all(mask, {1}), {0, 1, 0}));
  EXPECT_EQ(any(mask).type(), (TensorType{{}, DType::boolean}));
  EXPECT_EQ(any(counting({2})).dtype(), DType::boolean);
  EXPECT_TRUE(holds(all(floats({2}, {-0.5, not_a_number})), {1}));
}

TEST_P(AlongAxes, VarianceKeepsItsDigits) {
  const Tensor far = floats({4}, {1e6, 1e6 + 1, 1e6 + 2, 1e6 + 4});
  EXPECT_TRUE(holds(var(far), {8.75 / 3}, 1e-6));
  EXPECT_TRUE(holds(stddev(far, {0}, {.correction = 0}), {std::sqrt(8.75 / 4)}, 1e-6));
  EXPECT_TRUE(holds(var(floats({1}, {3})), {not_a_number}));
  const Tensor equal = Tensor::full({7}, 0.3);
  EXPECT_TRUE(holds(stddev(equal), {0}));
  EXPECT_TRUE(holds(gradient_of_sum([](const Tensor& v) { return stddev(v); }, equal), std::vector(7, 0.0)));
}

TEST_P(AlongAxes, VarianceOfAProductDoesNotOverflow16Bits) {
  const auto variance = [](const Tensor& x) { return var(matmul(x, floats({1, 1}, {1}))); };
  EXPECT_TRUE(
      holds(compile(device(), variance, {.precision = Precision::mixed_fp16})(floats({2, 1}, {-400, 400})),
            {320'000}));
}

TEST_P(AlongAxes, ValuesAreRankedBeforeTheyAreRounded) {
  const auto winner = [](const Tensor& x) { return argmax(x, 0); };
  EXPECT_TRUE(
      holds(compile(device(), winner, {.precision = Precision::mixed_bf16})(floats({2}, {1000, 1001})), {1}));
}

TEST_P(AlongAxes, LongSumsDoNotDrift) {
  constexpr int64_t count = 1 << 17;
  const Tensor terms = Tensor::full({count}, 0.7);
  const double total = 0.7F * count;
  EXPECT_TRUE(holds(select(cumsum(terms, 0), 0, -1), {total}, total * 1e-7));
  EXPECT_TRUE(holds(scatter_add(Tensor::zeros({1}), 0, Tensor::zeros({count}, DType::int64), terms), {total},
                    total * 1e-7));
}

TEST_P(AlongAxes, GatherLeavesInfinitiesAlone) {
  const Tensor x = floats({3}, {1, -infinity, 2});
  EXPECT_TRUE(holds(gather(x, 0, integers({4}, {2, 0, 1, 2})), {2, 1, -infinity, 2}));
  EXPECT_TRUE(holds(
      gradient_of_sum([](const Tensor& v) { return gather(v, 0, integers({3}, {2, 0, 2})); }, x), {1, 0, 2}));
}

TEST_P(AlongAxes, EachScatteredSumHasItsOwnScale) {
  const std::vector<float> terms{1e30, 1e-30, infinity, infinity,  -infinity, not_a_number, 0, 0, 0,
                                 1e30, 2e-30, 1,        -infinity, -1,        infinity,     0, 0, 0};
  const Tensor places = generate<int64_t>({18}, [next = 0]() mutable { return next++ % 9; });
  const Tensor sums = scatter_add(Tensor::zeros({9}), 0, places, floats({18}, terms));
  EXPECT_TRUE(
      holds(sums, {2e30F, 1e-30F + 2e-30F, infinity, not_a_number, -infinity, not_a_number, 0, 0, 0}));
}

TEST_P(AlongAxes, AShortIndexReachesOnlyTheLeadingPart) {
  const Tensor index = integers({1, 2}, {2, 2});
  EXPECT_TRUE(holds(gather(counting({2, 3}), 1, index), {2, 2}));
  EXPECT_TRUE(holds(scatter_add(counting({2, 3}), 1, index, counting({2, 3}) + 10), {0, 1, 23, 3, 4, 5}));
}

TEST_P(AlongAxes, ACacheIsWrittenInPlace) {
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Tensor cache = Tensor::zeros({1, 2, 4096, 1}, dtype);
    auto step = compile(device(), [&](const Tensor& places, const Tensor& keys) {
      index_copy(cache, 2, places, keys);
      return index_select(cache, 2, integers({4}, {0, 1, 2, 3}));
    });
    const Tensor keys = counting({1, 2, 2, 1}) + 1;
    EXPECT_TRUE(holds(step(integers({2}, {1, 0}), keys), {2, 1, 0, 0, 4, 3, 0, 0}));
    EXPECT_TRUE(holds(step(integers({2}, {3, 3}), keys), {2, 1, 0, 2, 4, 3, 0, 4}));
    EXPECT_TRUE(refuses([&] { step(integers({2}, {2, 4096}), keys); }, {"index_copy", "4096", "0 to 4095"}));
    EXPECT_TRUE(holds(sum(cache), {16}));
    auto write = compile(device(), [&](const Tensor& place) { index_copy(cache, 2, place, keys); });
    EXPECT_LT(write.plan(Tensors{integers({2}, {0, 1})}).arena.bytes, cache.type().bytes() / 2);
  }
}

TEST_P(AlongAxes, AComputedIndexOutOfRangeStaysWithinTheOperands) {
  const Tensor cache = floats({2}, {1, 2});
  auto step = compile(device(), [&](const Tensor& steps) {
    const Tensor places = cumsum(steps, 0);
    const Tensor terms = floats({3}, {10, 20, 30});
    const Tensors read{gather(cache, 0, places), index_select(steps, 0, places),
                       embedding(places, reshape(cache, {2, 1})), scatter_add(cache, 0, places, terms)};
    index_copy(cache, 0, places, terms);
    return read;
  });
  const Tensor steps = integers({3}, {-1, 2, int64_t{1} << 40});
  if (device()->memory() == host_memory()) {
    EXPECT_TRUE(refuses([&] { step(steps); }, {"gather", "index -1"}));
    return;
  }
  const Tensors results = step(steps);
  EXPECT_TRUE(holds(results[0], {not_a_number, 2, not_a_number}));
  EXPECT_TRUE(holds(results[1], {0, 2, 0}));
  EXPECT_TRUE(holds(results[2], {not_a_number, 2, not_a_number}));
  EXPECT_TRUE(holds(results[3], {1, 22}));
  EXPECT_TRUE(holds(cache, {1, 20}));
}

TEST_P(AlongAxes, PadRollAndFlip) {
  const Tensor x = counting({4});
  EXPECT_TRUE(holds(pad(counting({2, 2}), {1, 0, -1, 1}, {.value = 9}), {9, 2, 3, 9, 9, 9}));
  EXPECT_TRUE(holds(pad(x, {2, 1}, {.mode = PadMode::reflect}), {2, 1, 0, 1, 2, 3, 2}));
  EXPECT_TRUE(holds(pad(x, {-2, 3}, {.mode = PadMode::reflect}), {2, 3, 2, 1, 0}));
  EXPECT_TRUE(holds(pad(x, {2, 1}, {.mode = PadMode::replicate}), {0, 0, 0, 1, 2, 3, 3}));
  EXPECT_TRUE(holds(pad(x, {2, 1}, {.mode = PadMode::circular}), {2, 3, 0, 1, 2, 3, 0}));
  EXPECT_TRUE(holds(pad(x, {-1, 2}, {.mode = PadMode::circular}), {1, 2, 3, 1, 2}));
  EXPECT_TRUE(holds(roll(x, 5, 0), {3, 0, 1, 2}));
  EXPECT_TRUE(holds(roll(counting({2, 3}), {1, -1}, {0, 1}), {4, 5, 3, 1, 2, 0}));
  EXPECT_TRUE(holds(flip(counting({2, 3}), {-1}), {2, 1, 0, 5, 4, 3}));
  EXPECT_NE(roll(x, 4, 0).storage(), x.storage());
}

TEST_P(AlongAxes, ErrorsNameTheFunction) {
  const Tensor x = counting({2, 3});
  const Tensor list = integers({2}, {0, 3});
  EXPECT_TRUE(refuses([&] { amax(x, {2}); }, {"amax", "[2, 3]", "axis 2"}));
  EXPECT_TRUE(refuses([&] { topk(x, 4); }, {"topk", "1 to 3", "not 4"}));
  EXPECT_TRUE(refuses([&] { var(list); }, {"var", "floating-point"}));
  EXPECT_TRUE(refuses([&] { gather(x, 1, list); }, {"gather", "rank"}));
  EXPECT_TRUE(refuses([&] { gather(x, 1, integers({3, 1}, {0, 0, 0})); }, {"gather", "longer", "axis 0"}));
  EXPECT_TRUE(refuses([&] { gather(x, 1, integers({2, 1}, {0, -1})); }, {"gather", "-1", "0 to 2"}));
  EXPECT_TRUE(refuses([&] { index_select(x, 1, list); }, {"index_select", "index 3", "0 to 2"}));
  EXPECT_TRUE(refuses([&] { index_select(x, 1, integers({}, {3})); }, {"index_select", "index 3"}));
  EXPECT_TRUE(refuses([&] { scatter_add(x, 0, integers({1, 1}, {2}), x); }, {"scatter_add", "0 to 1"}));
  EXPECT_TRUE(
      refuses([&] { index_copy(x, 1, integers({1}, {0}), counting({2, 2})); }, {"index_copy", "[2, 1]"}));
  EXPECT_TRUE(refuses([&] { index_copy(x, 0, integers({2}, {1, 0}), x); }, {"index_copy", "is written"}));
  EXPECT_TRUE(refuses([&] { pad(x, {1}); }, {"pad", "pairs"}));
  EXPECT_TRUE(refuses([&] { pad(x, {3, 0}, {.mode = PadMode::reflect}); }, {"pad", "reflection of 3"}));
  EXPECT_TRUE(refuses([&] { pad(x, {-2, -1}); }, {"pad", "leave nothing"}));
  EXPECT_TRUE(refuses([&] { flip(x, {1, -1}); }, {"flip", "twice"}));
}

}  // namespace
}  // namespace plumb::test
