#include "plumb/core/functions.h"
#include "support/tensors.h"

// A message names the op, its operands, and what would be right.

namespace plumb::test {
namespace {

Tensor zeros(const Shape& shape) { return Tensor::zeros(shape); }
Tensor ids(const Shape& shape) { return Tensor::zeros(shape, DType::int64); }

TEST(ShapeError, Elementwise) {
  EXPECT_TRUE(
      refuses([] { zeros({2, 3}) + zeros({4}); }, {"add", "float32[2, 3]", "float32[4]", "broadcast"}));
  EXPECT_EQ((zeros({2}) * ids({2})).dtype(), DType::float32);
  EXPECT_EQ(tanh(ids({2})).dtype(), DType::float32);
  EXPECT_TRUE(refuses([] { relu(Tensor()); }, {"relu", "none"}));
  EXPECT_TRUE(refuses([] { sum(zeros({2, 3}), {2}); }, {"[2, 3]", "no axis 2"}));
  EXPECT_TRUE(refuses([] { sum_to(zeros({2, 3}), {2}); }, {"sum_to", "[2, 3]"}));
  EXPECT_TRUE(refuses([] { dropout(zeros({2}), 1.5, make_generator(0)); }, {"dropout", "1.5", "0 to 1"}));
}

TEST(ShapeError, Movement) {
  const Tensor x = zeros({2, 3});
  EXPECT_TRUE(refuses([&] { reshape(x, {7}); }, {"reshape", "[2, 3]", "[7]"}));
  EXPECT_TRUE(refuses([&] { broadcast_to(x, {3}); }, {"broadcast", "[2, 3]", "[3]"}));
  EXPECT_TRUE(refuses([&] { permute(x, {0, 0}); }, {"permute", "once"}));
  EXPECT_TRUE(refuses([&] { concat({x, zeros({3, 3})}, 1); }, {"concat", "[3, 3]", "axis 1"}));
  EXPECT_TRUE(refuses([] { concat({}, 0); }, {"concat", "at least one"}));
  EXPECT_TRUE(refuses([&] { slice(x, 1, 2, 4); }, {"slice", "2:4"}));
  EXPECT_TRUE(refuses([&] { assign(x, zeros({3})); }, {"assign", "must be float32[2, 3]"}));
}

TEST(ShapeError, Products) {
  EXPECT_TRUE(refuses([] { matmul(zeros({2, 3}), zeros({4, 5})); }, {"matmul", "3 and 4"}));
  EXPECT_TRUE(refuses([] { linear(zeros({2, 3}), zeros({5, 3}), zeros({3})); }, {"bias must be float32[5]"}));
  const Tensor image = zeros({1, 4, 5, 5});
  EXPECT_TRUE(refuses([&] { conv2d(image, zeros({8, 3, 3, 3})); }, {"conv2d", "[1, 4, 5, 5]", "3 channels"}));
  EXPECT_TRUE(refuses([&] { conv2d(image, zeros({8, 4, 7, 7})); }, {"conv2d", "7x7", "5x5"}));
  EXPECT_TRUE(
      refuses([&] { conv2d(image, zeros({9, 2, 3, 3}), {}, {.groups = 2}); }, {"2 groups", "9 filters"}));
  EXPECT_TRUE(refuses([&] { conv2d(image, zeros({8, 4, 3, 3}), {}, {.stride = 0}); }, {"stride", "0x0"}));
  EXPECT_TRUE(refuses([] { conv2d(zeros({5, 5}), zeros({8, 4, 3, 3})); }, {"conv2d", "[N, C, H, W]"}));
}

TEST(ShapeError, Layers) {
  const Tensor image = zeros({1, 4, 5, 5});
  const Tensor three = zeros({3});
  EXPECT_TRUE(refuses([&] { max_pool2d(image, {.kernel = 6}); }, {"6x6", "5x5"}));
  EXPECT_TRUE(refuses([&] { avg_pool2d(image, {.kernel = 2, .padding = 2}); }, {"padding", "half"}));
  EXPECT_TRUE(refuses([&] { batch_norm(image, three, three, three, three, {}); },
                      {"batch_norm", "must be float32[4]"}));
  EXPECT_TRUE(
      refuses([&] { layer_norm(zeros({2, 4}), three, three); }, {"layer_norm", "must be float32[4]"}));
  EXPECT_TRUE(refuses([&] { embedding(three, zeros({5, 2})); }, {"embedding", "int64"}));

  const RecurrentWeights gru{zeros({6, 5}), zeros({6, 2}), zeros({6}), zeros({6})};
  EXPECT_TRUE(refuses([&] { recurrent(Cell::lstm, zeros({1, 4, 5}), gru); },
                      {"lstm", "weight_ih must be float32[8, 5]"}));
  EXPECT_TRUE(
      refuses([&] { recurrent(Cell::gru, zeros({1, 4, 5}), gru, ids({2})); }, {"lengths must be int64[1]"}));
}

TEST(ShapeError, Losses) {
  EXPECT_TRUE(
      refuses([] { cross_entropy(zeros({4, 3}), ids({3})); }, {"cross_entropy", "labels must be int64[4]"}));
  EXPECT_TRUE(refuses([] { mse(zeros({4, 1}), zeros({4})); }, {"mse", "target must be float32[4, 1]"}));
}

}  // namespace
}  // namespace plumb::test
