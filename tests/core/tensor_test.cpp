#include "plumb/core/functions.h"
#include "plumb/core/plan.h"
#include "support/tensors.h"

namespace plumb::test {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

TEST(Tensor, TakesAndGivesPyTorchsOrder) {
  const Tensor image = counting({1, 2, 2, 3});
  EXPECT_THAT(image.to_vector(), ElementsAreArray({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  EXPECT_THAT(std::vector(image.data().begin(), image.data().end()),
              ElementsAreArray({0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}));
}

TEST(Tensor, RoundTripsEveryElementType) {
  const Tensor original = counting({3, 4, 2, 5});
  for (const DType dtype : {DType::float32, DType::float64, DType::int32, DType::int64, DType::uint8}) {
    const Tensor converted = original.to(dtype);
    std::vector<std::byte> bytes(converted.type().bytes());
    converted.to_bytes(bytes);
    EXPECT_TRUE(same_bits(Tensor::from_bytes(converted.type(), bytes).to(DType::float32), original))
        << name_of(dtype);
  }
}

TEST(Tensor, MovementFollowsPyTorchsOrder) {
  const Tensor image = counting({1, 2, 2, 2});
  EXPECT_TRUE(holds(flatten(image), {0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_TRUE(holds(permute(image, {0, 2, 3, 1}), {0, 4, 1, 5, 2, 6, 3, 7}));
  EXPECT_TRUE(holds(slice(image, -1, 1, 2), {1, 3, 5, 7}));
  EXPECT_TRUE(holds(sum(image, {1}), {4, 6, 8, 10}));
  EXPECT_TRUE(holds(image + floats({2}, {0, 10}), {0, 11, 2, 13, 4, 15, 6, 17}));
}

TEST(Tensor, CopiesShareValuesAndClonesDoNot) {
  const Tensors handles(2, floats({2}, {1, 2}));
  const Tensor clone = handles[0].clone();
  handles[0].copy_from(floats({2}, {3, 4}));
  EXPECT_THAT(handles[1].to_vector(), ElementsAre(3, 4));
  EXPECT_THAT(clone.to_vector(), ElementsAre(1, 2));
}

TEST(Tensor, RefusesAWrongReadOrWrite) {
  const Tensor pair = floats({2}, {1, 2});
  EXPECT_TRUE(refuses([] { floats({2, 2}, {1, 2, 3}); }, {"4 values", "not 3"}));
  EXPECT_TRUE(refuses([&] { pair.item(); }, {"one value", "float32[2]"}));
  EXPECT_TRUE(refuses([&] { pair.to_vector<int64_t>(); }, {"float32[2]", "int64"}));
  EXPECT_TRUE(refuses([&] { pair.data<double>(); }, {"float64"}));
  EXPECT_TRUE(refuses([&] { pair.copy_from(Tensor::zeros({3})); }, {"float32[3]", "float32[2]"}));
  EXPECT_TRUE(refuses([] { Tensor().item(); }, {"undefined"}));
}

TEST(Tensor, SaysHowMuchMemoryWasMissing) {
  EXPECT_THAT([] { Tensor::empty({{Shape::max_values}, DType::float64}); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("8388608 MiB")));
}

TEST(Tensor, CannotBeReadOrWrittenInsideATrace) {
  const Tensor real = Tensor::zeros({1});
  const std::vector<std::function<void(const Tensor&)>> accesses{
      [](const Tensor& x) { x.item(); }, [](const Tensor& x) { x.to_vector(); },
      [](const Tensor& x) { x.data(); }, [](const Tensor& x) { x.clone(); },
      [&](const Tensor& x) { x.copy_from(real); }};
  Tensor escaped;
  trace(
      [&](const Tensors& in) {
        for (const auto& access : accesses) {
          EXPECT_TRUE(refuses([&] { access(in[0]); }, {"traced"}));
          EXPECT_TRUE(refuses([&] { access(real); }, {"traced"}));
        }
        escaped = in[0];
        return in;
      },
      {real.type()});
  EXPECT_EQ(real.item(), 0);
  EXPECT_TRUE(refuses([&] { escaped.item(); }, {"traced"}));
  EXPECT_TRUE(refuses([&] { relu(escaped); }, {"after its trace"}));
  EXPECT_TRUE(
      refuses([&] { trace([&](const Tensors&) { return Tensors{relu(escaped)}; }, {}); }, {"another trace"}));
}

}  // namespace
}  // namespace plumb::test
