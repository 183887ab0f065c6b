#include <algorithm>
#include <cmath>
#include <set>

#include "data/sample_files.h"
#include "support/allocations.h"

namespace plumb {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAreArray;

std::vector<int64_t> row_counts(const std::unique_ptr<Batches>& batches) {
  std::vector<int64_t> rows(batches->count());
  for (int64_t index = 0; index < batches->count(); ++index) rows[index] = batches->get(0, index).rows();
  return rows;
}

std::vector<int64_t> labels(const std::unique_ptr<Batches>& batches, int64_t epoch) {
  std::vector<int64_t> all;
  for (int64_t index = 0; index < batches->count(); ++index) {
    std::ranges::copy(batches->get(epoch, index).target.data<int64_t>(), std::back_inserter(all));
  }
  return all;
}

std::vector<int> pixel_bytes(const Batch& batch) {
  std::vector<int> bytes;
  for (const float value : batch.input.to_vector())
    bytes.push_back(static_cast<int>(std::lround(255 * value)));
  return bytes;
}

class BatchesTest : public DataTest {
 protected:
  std::shared_ptr<const Dataset> dataset(uint32_t count, uint32_t side = 1) {
    put_idx_set(count, side, side);
    options.format = {.input = {1, side, side}, .classes = 256};
    return load().train;
  }

  /// Every way in which training shows the image [[1, 2], [3, 4]].
  std::set<std::vector<int>> views(const Augmentation& augmentation) {
    dataset(1, 2);
    put("train-images-idx3-ubyte", idx_file({1, 2, 2}, {1, 2, 3, 4}));
    options.augmentation = augmentation;
    const std::unique_ptr<Batches> batches = training_batches(load().train, 1, 0);
    std::set<std::vector<int>> seen;
    for (int epoch = 0; epoch < 300; ++epoch) seen.insert(pixel_bytes(batches->get(epoch, 0)));
    return seen;
  }
};

TEST_F(BatchesTest, KeepsAShortLastBatchUnlessItIsOneTrainingRow) {
  EXPECT_THAT(row_counts(training_batches(dataset(22), 10, 0)), ElementsAre(10, 10, 2));
  EXPECT_THAT(row_counts(training_batches(dataset(21), 10, 0)), ElementsAre(10, 11));
  EXPECT_THAT(row_counts(training_batches(dataset(11), 10, 0)), ElementsAre(11));
  EXPECT_THAT(row_counts(training_batches(dataset(3), 1, 0)), ElementsAre(1, 1, 1));
  EXPECT_THAT(row_counts(training_batches(dataset(1), 10, 0)), ElementsAre(1));
  EXPECT_THAT(row_counts(evaluation_batches(dataset(21), 10)), ElementsAre(10, 10, 1));
}

TEST_F(BatchesTest, ShufflesBySeedAndEpochAlone) {
  const auto samples = dataset(101);
  const std::unique_ptr<Batches> batches = training_batches(samples, 10, 1);
  const std::vector<int64_t> in_order = labels(evaluation_batches(samples, 10), 0);
  const std::vector<int64_t> first = labels(batches, 0);
  const std::vector<int64_t> second = labels(batches, 1);
  EXPECT_TRUE(std::ranges::is_sorted(in_order));
  EXPECT_THAT(first, UnorderedElementsAreArray(in_order));
  EXPECT_NE(first, in_order);
  EXPECT_NE(first, second);
  EXPECT_NE(first, labels(training_batches(samples, 10, 2), 0));
  EXPECT_EQ(second, labels(training_batches(samples, 7, 1), 1));
}

TEST_F(BatchesTest, KeepsEachImageWithItsLabel) {
  const Batch batch = training_batches(dataset(50), 50, 1)->get(0, 0);
  EXPECT_THAT(pixel_bytes(batch), testing::ElementsAreArray(batch.target.to_vector<int64_t>()));
}

TEST_F(BatchesTest, FlipsLeftToRight) {
  EXPECT_EQ(views({.flip = true}), (std::set<std::vector<int>>{{1, 2, 3, 4}, {2, 1, 4, 3}}));
}

TEST_F(BatchesTest, CropsAtEveryShiftWithBlackPadding) {
  const std::set<std::vector<int>> shifts{{0, 0, 0, 1}, {0, 0, 1, 2}, {0, 0, 2, 0},
                                          {0, 1, 0, 3}, {1, 2, 3, 4}, {2, 0, 4, 0},
                                          {0, 3, 0, 0}, {3, 4, 0, 0}, {4, 0, 0, 0}};
  EXPECT_EQ(views({.crop_padding = 1}), shifts);
  EXPECT_EQ(views({.crop_padding = 1, .flip = true}).size(), 18);
}

TEST_F(BatchesTest, AugmentsByPositionInTheEpochAndOnlyInTraining) {
  const std::vector<int> plain = pixel_bytes(all_of(dataset(8, 4)));
  options.augmentation = {.crop_padding = 2, .flip = true};
  const auto samples = dataset(8, 4);
  EXPECT_EQ(pixel_bytes(all_of(samples)), plain);
  const std::vector<int> whole = pixel_bytes(training_batches(samples, 8, 5)->get(3, 0));
  EXPECT_EQ(pixel_bytes(training_batches(samples, 4, 5)->get(3, 1)),
            std::vector(whole.begin() + 64, whole.end()));
}

TEST_F(BatchesTest, GathersWithoutAllocating) {
  options.augmentation = {.crop_padding = 1, .flip = true};
  options.normalization = {.mean = {0.5}};
  const std::unique_ptr<Batches> batches = training_batches(dataset(21, 3), 10, 0);
  const int64_t before = test::allocation_count();
  for (int step = 0; step < 6; ++step) batches->get(step / 2, step % 2);
  EXPECT_EQ(test::allocation_count(), before);
}

TEST_F(BatchesTest, RefusesWrongCalls) {
  EXPECT_THAT([&] { training_batches(dataset(4), 0, 0); }, Refuses("batch size"));
  EXPECT_THAT([&] { training_batches(nullptr, 2, 0); }, Refuses("no samples"));
  EXPECT_THAT([&] { evaluation_batches(dataset(4), 2)->get(0, 2); }, Refuses("no batch 2"));
}

TEST(SyntheticBatches, CycleThroughEightDrawnFromTheSeed) {
  const SampleFormat format{.input = {5, 3}, .target = {2}};
  const std::unique_ptr<Batches> batches = synthetic_batches(format, 4, 1);
  EXPECT_EQ(batches->count(), 8);
  EXPECT_EQ(batches->samples(), 32);
  EXPECT_EQ(batches->get(0, 0).input.type().text(), "float32[4, 5, 3]");
  EXPECT_EQ(batches->get(0, 0).target.type().text(), "float32[4, 2]");
  const std::vector<float> third = batches->get(0, 2).input.to_vector();
  EXPECT_NE(third, batches->get(0, 3).input.to_vector());
  EXPECT_EQ(third, synthetic_batches(format, 4, 1)->get(9, 2).input.to_vector());
  EXPECT_NE(third, synthetic_batches(format, 4, 2)->get(0, 2).input.to_vector());
}

TEST(SyntheticBatches, CoverTheTokensAndClasses) {
  const Batch batch = synthetic_batches({.input = {6}, .vocabulary = 4, .classes = 3}, 100, 0)->get(0, 0);
  const auto distinct = [](std::span<int64_t> values) { return std::set(values.begin(), values.end()); };
  EXPECT_THAT(distinct(batch.input.data<int64_t>()), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(distinct(batch.target.data<int64_t>()), ElementsAre(0, 1, 2));
}

}  // namespace
}  // namespace plumb
