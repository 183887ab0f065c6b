#include "plumb/core/shape.h"

#include "support/tensors.h"

namespace plumb::test {
namespace {

TEST(Shape, DescribesItself) {
  const Shape shape{2, 3, 5};
  EXPECT_EQ(shape.rank(), 3);
  EXPECT_EQ(shape.count(), 30);
  EXPECT_EQ(shape[-1], 5);
  EXPECT_EQ(shape.with(-2, 7), (Shape{2, 7, 5}));
  EXPECT_EQ((TensorType{shape, DType::int64}).text(), "int64[2, 3, 5]");
  EXPECT_EQ((TensorType{shape, DType::int64}).bytes(), 240U);
  EXPECT_EQ(Shape().count(), 1);
}

TEST(Shape, OnlyRankFourIsChannelsLast) {
  EXPECT_EQ((Shape{2, 3, 5}).strides(), (Shape::Index{15, 5, 1}));
  EXPECT_EQ((Shape{2, 3, 5, 7}).strides(), (Shape::Index{105, 1, 21, 3}));
  EXPECT_EQ((Shape{2, 3, 5, 7, 1}).strides(), (Shape::Index{105, 35, 7, 1, 1}));
  EXPECT_FALSE((Shape{2, 3, 5, 7}).is_row_major());
  EXPECT_TRUE((Shape{2, 1, 5, 7}).is_row_major());
  EXPECT_TRUE((Shape{2, 3, 1, 1}).is_row_major());
}

TEST(Shape, Broadcasts) {
  EXPECT_EQ(broadcast_shapes({4, 1}, {5, 1, 3}), (Shape{5, 4, 3}));
  EXPECT_EQ(broadcast_shapes({}, {2}), (Shape{2}));
  EXPECT_EQ((Shape{3, 1, 2}).strides_within({5, 3, 4, 2}, {2, 2, 1}), (Shape::Index{0, 2, 0, 1}));
  EXPECT_TRUE(refuses([] { broadcast_shapes({2, 3}, {2}); }, {"[2, 3]", "[2]"}));
}

TEST(Shape, CountsPast32Bits) { EXPECT_EQ((Shape{1 << 20, 1 << 20}).count(), Shape::max_values); }

TEST(Shape, RefusesWhatItCannotHold) {
  EXPECT_TRUE(refuses([] { Shape({3, 0}); }, {"[3, 0]", "under 1"}));
  EXPECT_TRUE(refuses([] { Shape({-1, 2}); }, {"under 1"}));
  EXPECT_TRUE(refuses([] { Shape({1, 1, 1, 1, 1, 1, 1}); }, {"at most 6"}));
  EXPECT_TRUE(refuses([] { Shape({Shape::max_values + 1, 1}); }, {"2^40"}));
  // The product wraps to zero in 64 bits.
  EXPECT_TRUE(refuses([] { Shape({int64_t{1} << 32, int64_t{1} << 32}); }, {"2^40"}));
  EXPECT_TRUE(refuses([] { Shape({2, 3}).resolve(2); }, {"no axis 2"}));
  EXPECT_TRUE(refuses([] { Shape({2, 3}).resolve(-3); }, {"no axis -3"}));
}

}  // namespace
}  // namespace plumb::test
