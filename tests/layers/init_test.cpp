#include <algorithm>
#include <cmath>
#include <gmock/gmock.h>
#include <thread>

#include "plumb/layers/layers.h"

namespace plumb {
namespace {

using namespace ::testing;

enum class Spread : uint8_t { uniform, normal };

void expect_distribution(const Tensor& tensor, Spread spread, double variance) {
  double sum = 0, squares = 0, largest = 0;
  for (const double value : tensor.to_vector()) {
    sum += value;
    squares += value * value;
    largest = std::max(largest, std::abs(value));
  }
  const auto count = static_cast<double>(tensor.shape().count());
  const double deviation = std::sqrt(variance);
  EXPECT_NEAR(sum / count / deviation, 0, 4 / std::sqrt(count));
  EXPECT_NEAR(squares / count / variance, 1, 6 / std::sqrt(count));
  if (spread == Spread::uniform) {
    EXPECT_THAT(largest / (std::sqrt(3) * deviation), AllOf(Gt(0.98), Lt(1.000001)));
  } else {
    EXPECT_GT(largest / deviation, 3.5);
  }
}

TEST(Init, DefaultsArePyTorchsDistributions) {
  Random random(1);
  for (const Tensor& tensor : Linear(50, 999, {}, Init::pytorch, random).parameters()) {
    expect_distribution(tensor, Spread::uniform, 1.0 / (3 * 50));
  }
  for (const Tensor& tensor :
       Conv2d(8, 1000, {.kernel = 3, .groups = 2}, Init::pytorch, random).parameters()) {
    expect_distribution(tensor, Spread::uniform, 1.0 / (3 * 4 * 9));
  }
  for (const Tensor& tensor : LSTM(10, 200, {}, random).parameters()) {
    expect_distribution(tensor, Spread::uniform, 1.0 / (3 * 200));
  }
  expect_distribution(Embedding(999, 51, random).parameters()[0], Spread::normal, 1);
}

TEST(Init, NamedOnesHaveTheirVarianceAndZeroBiases) {
  const double in = 40 * 9, out = 120 * 9;
  const std::vector<std::tuple<Init, Spread, double>> cases{
      {Init::glorot_uniform, Spread::uniform, 2 / (in + out)},
      {Init::glorot_normal, Spread::normal, 2 / (in + out)},
      {Init::he_uniform, Spread::uniform, 2 / in},
      {Init::he_normal, Spread::normal, 2 / in},
      {Init::lecun_normal, Spread::normal, 1 / in}};
  Random random(2);
  for (const auto& [init, spread, variance] : cases) {
    SCOPED_TRACE(static_cast<int>(init));
    const Tensors parameters = Conv2d(40, 120, {.kernel = 3}, init, random).parameters();
    expect_distribution(parameters[0], spread, variance);
    EXPECT_THAT(parameters[1].to_vector(), Each(0));
  }
}

TEST(Init, FollowsTheDefaultStream) {
  const auto draw = [] { return Linear(3, 3).parameters()[0].to_vector(); };
  default_random() = Random(5);
  const std::vector<float> first = draw();
  EXPECT_NE(draw(), first);
  default_random() = Random(5);
  EXPECT_EQ(draw(), first);
}

TEST(Init, EachThreadHasAStreamOfItsOwnThatFollowsTheSeed) {
  const auto draw_in_a_thread = [](std::optional<uint64_t> own_seed = {}) {
    std::vector<float> weights;
    std::thread([&] {
      if (own_seed) default_random() = Random(*own_seed);
      weights = Linear(3, 3).parameters()[0].to_vector();
    }).join();
    return weights;
  };
  default_random() = Random(5);
  const std::vector<float> here = Linear(3, 3).parameters()[0].to_vector();
  const std::vector<float> first = draw_in_a_thread();
  EXPECT_NE(first, here);
  EXPECT_NE(draw_in_a_thread(), first);
  default_random() = Random(6);
  EXPECT_NE(draw_in_a_thread(), first);
  default_random() = Random(5);
  EXPECT_EQ(draw_in_a_thread(), first);
  EXPECT_EQ(draw_in_a_thread(5), here);
}

}  // namespace
}  // namespace plumb
