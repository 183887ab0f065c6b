#include "cpu/tuned/tuned_device.h"
#include "fused_ops.h"
#include "kernels/devices_under_test.h"
#include "kernels/emulated_routines.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/compile.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/recurrent.h"
#include "support/tensors.h"

// Products in bfloat16, at sizes past those of the table of cases. Their factors are small whole numbers, so
// every sum is exact and the results must have the bits that emulation gives.

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor whole_numbers(const Shape& shape, uint64_t seed) {
  Random random(seed);
  return floor(random_normal(shape, random) * 2 + 0.5);
}

void expect_the_bits_of_emulation(const Tensors& inputs, const StepFunction& function) {
  const auto run_on = [&](const std::shared_ptr<Device>& device) {
    return Step(device, function, {Precision::mixed_bf16}).run(inputs);
  };
  const Tensors expected = run_on(cpu::tuned_device(2, *cpu::simd::supported_routines().front(), nullptr));
  int devices = 0;
  for (const NamedDevice& named : devices_under_test()) {
    if (named.device->emulates(Precision::mixed_bf16)) continue;
    ++devices;
    const Tensors found = run_on(named.device);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(holds(found[i], values_of(expected[i]), 0)) << named << i;
  }
  EXPECT_GT(devices, 0);
}

/// The result, and the gradients of the first two inputs when the last is the result's.
StepFunction both_ways(const std::function<Tensor(const Tensors&)>& layer) {
  return [=](const Tensors& in) {
    const Tensor y = layer(in);
    Tensors results = gradients(sum(y * in.back()), {in[0], in[1]});
    results.push_back(y);
    return results;
  };
}

TEST(Pairs, ALinearLayerIsExactInBlocksAndBands) {
  // Each size in turn is the depth. The first has more rows than keep their sums at once, on either thread.
  for (const auto& [rows, features, outputs] :
       {std::array<int64_t, 3>{2101, 769, 97}, {5, 1601, 35}, {7, 3, 3001}, {1, 1, 1}}) {
    expect_the_bits_of_emulation(
        {whole_numbers({rows, features}, 1), whole_numbers({outputs, features}, 2),
         whole_numbers({outputs}, 3), whole_numbers({rows, outputs}, 4)},
        both_ways([](const Tensors& in) { return relu(linear(in[0], in[1], in[2])); }));
  }
}

TEST(Pairs, AConvolutionIsExactWithDeepPatchesAndManyPixels) {
  expect_the_bits_of_emulation(
      {whole_numbers({3, 87, 21, 21}, 1), whole_numbers({19, 87, 3, 3}, 2),
       whole_numbers({3, 19, 10, 10}, 3)},
      both_ways([](const Tensors& in) { return conv2d(in[0], in[1], {}, {.stride = 2}); }));
  expect_the_bits_of_emulation({whole_numbers({2, 131, 9, 9}, 1), whole_numbers({129, 131, 1, 1}, 2),
                                whole_numbers({2, 129, 9, 9}, 3)},
                               both_ways([](const Tensors& in) { return conv2d(in[0], in[1], {}); }));
}

TEST(Pairs, AProductAndItsChainAreNotWidened) {
  const auto device = cpu::tuned_device(1, emulated_routines(), &emulated_pair_routines());
  Step step(device, [](const Tensors& in) { return Tensors{gelu(matmul(in[0], in[0]))}; },
            {Precision::mixed_bf16});
  const Tensors inputs{whole_numbers({4, 4}, 1)};
  std::vector<std::string> names;
  for (const Kernel& kernel : step.plan(inputs).kernels) names.push_back(kernel.name);
  EXPECT_THAT(names, ElementsAre("cast", "gemm", "elementwise", "cast"));
  EXPECT_TRUE(device->notices().empty());
  EXPECT_TRUE(device->emulates(Precision::mixed_fp16));
}

void expect_an_arena_that_ignores_idle_threads(const Tensors& inputs, const StepFunction& function) {
  const auto arena_on = [&](int threads) {
    const auto device = cpu::tuned_device(threads, emulated_routines(), nullptr);
    return static_cast<double>(Step(device, function, {Precision::mixed_bf16}).plan(inputs).arena.bytes);
  };
  EXPECT_LT(arena_on(32), 1.1 * arena_on(1));
}

TEST(Pairs, LongRowsAreStagedOnlyForThreadsThatHaveOne) {
  expect_an_arena_that_ignores_idle_threads(
      {Tensor::zeros({1, 64, 8000}), Tensor::zeros({64, 1, 7})},
      [](const Tensors& in) { return Tensors{conv1d(in[0], in[1], {}, {.padding = 3, .groups = 64})}; });
  const Shape row{1, 500'000};
  expect_an_arena_that_ignores_idle_threads(
      {Tensor::zeros(row), Tensor::zeros({1}, DType::int64)},
      [](const Tensors& in) { return Tensors{cross_entropy(in[0].to(DType::bfloat16), in[1])}; });
  const Tensor channels = Tensor::zeros({row[1]});
  expect_an_arena_that_ignores_idle_threads({Tensor::zeros(row)}, [&](const Tensors& in) {
    const Tensor y =
        batch_norm(in[0].to(DType::bfloat16), channels, channels, channels, channels, {.training = false});
    return Tensors{silu(y)};
  });
}

TEST(Pairs, WholeImagesAreStagedOnlyForThreadsThatHaveOne) {
  const auto function = [](const Tensors& in) {
    const Tensor maps = conv2d(in[0], in[1], {}, {.stride = 2});
    return gradients(sum(square(max_pool2d(maps, {.kernel = 2}))), {in[0]});
  };
  const Tensors inputs{Tensor::zeros({1, 16, 1024, 1024}), Tensor::zeros({16, 16, 2, 2})};
  expect_an_arena_that_ignores_idle_threads(inputs, function);
}

/// No kernel may need the memory of an activation of that many floats.
void expect_no_widened_copy(int64_t floats, const Tensors& inputs, const StepFunction& function) {
  Step step(cpu::tuned_device(1, emulated_routines(), &emulated_pair_routines()), function,
            {Precision::mixed_bf16});
  const Plan& plan = step.plan(inputs);
  for (size_t i = 0; i < plan.kernels.size(); ++i) {
    // That one keeps its chain's result in float32.
    const int64_t copies = plan.graph.nodes[i].op.is<ops::ChainedBatchNormGrad>() ? 1 : 0;
    EXPECT_LT(plan.kernels[i].workspace_bytes, (copies + 1) * floats * sizeof(float))
        << plan.graph.nodes[i].op.name();
  }
}

TEST(Pairs, ImageLayersKeepNoWidenedCopyOfAnActivation) {
  const Shape maps{64, 32, 20, 20};
  const Tensor channels = Tensor::zeros({32});
  const Tensor mean = Tensor::zeros({32});
  const Tensor variance = Tensor::zeros({32});
  const auto loss_of = [&](const Tensors& in) {
    Tensor y = max_pool2d(conv2d(in[0], in[1], {}, {.padding = 1}), {.kernel = 2});
    y = silu(batch_norm(conv2d(y, in[2], {}, {.padding = 1, .groups = 32}), channels, channels, mean,
                        variance, {.training = true}));
    const Tensor rows = reshape(permute(y * sigmoid(avg_pool2d(y, {.kernel = 20})), {0, 2, 3, 1}), {-1, 32});
    return cross_entropy(linear(layer_norm(rows, channels, channels), in[3]), in[4]);
  };
  const Tensors inputs{Tensor::zeros({64, 1, 40, 40}), Tensor::zeros({32, 1, 3, 3}),
                       Tensor::zeros({32, 1, 3, 3}), Tensor::zeros({32, 32}),
                       Tensor::zeros({maps.count() / 32}, DType::int64)};
  expect_no_widened_copy(maps.count(), inputs,
                         [&](const Tensors& in) { return gradients(loss_of(in), {in[1]}); });
  expect_no_widened_copy(maps.count(), inputs, [&](const Tensors& in) { return Tensors{loss_of(in)}; });
}

TEST(Pairs, ARecurrentLayerKeepsNoWidenedCopyOfItsSequences) {
  const Shape sequences{16, 2000, 32};
  const Tensor weight = Tensor::zeros({128, 32});
  const Tensor bias = Tensor::zeros({128});
  expect_no_widened_copy(sequences.count(), {Tensor::zeros(sequences)}, [&](const Tensors& in) {
    const Tensor y =
        apply_op(ops::Recurrent{{Cell::lstm, false}}, {in[0], weight, weight, bias, bias, {}, {}, {}})[0];
    return gradients(sum(y * y), {in[0]});
  });
}

TEST(Pairs, AttentionAndRotaryEmbeddingsKeepNoWidenedCopyOfTheirHeads) {
  const Shape heads{16, 8, 128, 32};
  const Tensor table = Tensor::zeros({128, 32});
  expect_no_widened_copy(
      heads.count(), {Tensor::zeros(heads), Tensor::zeros({32, 32})}, [&](const Tensors& in) {
        const Tensor x = linear(in[0], in[1]);
        const Tensor turned = x * table + concat({-slice(x, -1, 16, 32), slice(x, -1, 0, 16)}, -1) * table;
        const Tensor y = scaled_dot_product_attention(turned, turned, x);
        return gradients(sum(linear(y, in[1])), {in[1]});
      });
}

TEST(Pairs, AMatrixWithAShortSideIsMultipliedInFloats) {
  static std::atomic<int> products;
  cpu::simd::PairRoutines counted = cpu::simd::emulated::make_pair_routines();
  counted.multiply = [](const cpu::simd::Product& product) {
    ++products;
    emulated_pair_routines().multiply(product);
  };
  const auto device = cpu::tuned_device(1, emulated_routines(), &counted);
  ASSERT_FALSE(device->emulates(Precision::mixed_bf16));
  const auto takes_pairs = [&](int64_t channels) {
    products = 0;
    const auto layer = both_ways([](const Tensors& in) { return conv2d(in[0], in[1], {}, {.stride = 2}); });
    const Tensors inputs{whole_numbers({4, channels, 15, 15}, 1), whole_numbers({64, channels, 3, 3}, 2),
                         whole_numbers({4, 64, 7, 7}, 3)};
    Step(device, layer, {Precision::mixed_bf16}).run(inputs);
    return products > 0;
  };
  EXPECT_FALSE(takes_pairs(3));
  EXPECT_TRUE(takes_pairs(16));
}

TEST(Pairs, KernelsThatFailTheirFirstCheckAreNotUsed) {
  cpu::simd::PairRoutines faulty = emulated_pair_routines();
  faulty.multiply = [](const cpu::simd::Product& product) {
    cpu::simd::Product shorter = product;
    --shorter.k;
    emulated_pair_routines().multiply(shorter);
  };
  const auto device = cpu::tuned_device(1, emulated_routines(), &faulty);
  const Tensor x = Tensor::full({4, 4}, 1);
  const auto square = [](const Tensor& v) { return matmul(v, v); };
  EXPECT_TRUE(same_bits(compile(device, square, {Precision::mixed_bf16})(x), Tensor::full({4, 4}, 4)));
  EXPECT_TRUE(device->emulates(Precision::mixed_bf16));
  EXPECT_THAT(device->notices(), ElementsAre(HasSubstr("wrong product")));
}

}  // namespace
}  // namespace plumb::test
