#include <fmt/core.h>

#include "data/sample_files.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr int area = 32 * 32;

/// No two planes are alike, and nothing is symmetric.
uint8_t pixel(int channel, int position) { return (channel * 70 + position * 7 + position / 32) % 251; }

std::string record(char label) {
  std::string bytes{label};
  for (int i = 0; i < 3 * area; ++i) bytes += static_cast<char>(pixel(i / area, i % area));
  return bytes;
}

class CifarTest : public DataTest {
 protected:
  CifarTest() {
    options.format = {.input = {3, 32, 32}, .classes = 10};
    for (char file = 1; file <= 5; ++file) put(set / fmt::format("data_batch_{:d}.bin", file), record(file));
    put(set / "test_batch.bin", record(9));
  }

  const fs::path set = "cifar-10-batches-bin";
};

TEST_F(CifarTest, ReadsTheFolderOrItsParent) {
  for (const fs::path& path : {folder, folder / set}) {
    const Data data = load_data(path, options);
    EXPECT_THAT(all_of(data.train).target.to_vector<int64_t>(), ElementsAre(1, 2, 3, 4, 5));
    EXPECT_THAT(all_of(data.test).target.to_vector<int64_t>(), ElementsAre(9));
  }
}

TEST_F(CifarTest, ScalesAndNormalisesEachChannelInEitherLayout) {
  const std::vector<double> mean{0.25, 0.5, 0.75};
  options.normalization = {.mean = mean, .std = {2}};
  std::vector<float> expected(size_t{5} * 3 * area);
  for (size_t i = 0; i < expected.size(); ++i) {
    const int channel = static_cast<int>(i / area % 3);
    expected[i] = (static_cast<float>(pixel(channel, static_cast<int>(i % area))) / 255 -
                   static_cast<float>(mean[channel])) /
                  2;
  }
  for (const Shape& input : {Shape{3, 32, 32}, Shape{3 * area}}) {
    options.format.input = input;
    EXPECT_EQ(all_of(load().train).input.to_vector(), expected);
  }
}

TEST_F(CifarTest, RefusesAFileCutBetweenRecordsBesideAWholeOne) {
  put(set / "data_batch_1.bin", std::string(10'000 * record(0).size(), '\0'));
  EXPECT_THAT(loading(), Refuses("data_batch_2.bin", "cut off"));
}

TEST_F(CifarTest, AugmentsAlikeInEitherLayout) {
  options.augmentation = {.crop_padding = 4, .flip = true};
  const std::vector<float> images = training_batches(load().train, 5, 1)->get(0, 0).input.to_vector();
  EXPECT_NE(images, all_of(load().train).input.to_vector());
  options.format.input = {3 * area};
  EXPECT_EQ(training_batches(load().train, 5, 1)->get(0, 0).input.to_vector(), images);
}

TEST_F(CifarTest, RefusesOptionsThatDoNotSuitTheImages) {
  options.normalization = {.mean = {0.5, 0.5}};
  EXPECT_THAT(loading(), Refuses("mean has 2 values"));
  options.normalization = {.std = {0}};
  EXPECT_THAT(loading(), Refuses("std must be positive"));
  options.normalization = {};
  options.augmentation = {.crop_padding = 33};
  EXPECT_THAT(loading(), Refuses("padding is 33", "0 to 32"));
}

TEST_F(CifarTest, RefusesDamagedFiles) {
  const fs::path third = set / "data_batch_3.bin";
  put(third, record(1) + record(2).substr(0, 100));
  EXPECT_THAT(loading(), Refuses("data_batch_3.bin", "cut off"));
  put(third, record(1) + record(10));
  EXPECT_THAT(loading(), Refuses("data_batch_3.bin", "label 10 of sample 1"));
  put(third, "");
  EXPECT_THAT(loading(), Refuses("data_batch_3.bin", "empty"));
  fs::remove(folder / third);
  EXPECT_THAT(loading(), Refuses("data_batch_3.bin", "No such file"));
}

TEST_F(CifarTest, ReadsEitherLabelOfCifar100) {
  std::string two_labels = "\4" + record(72);
  two_labels[2] = static_cast<char>(200);
  put("hundred/train.bin", two_labels);
  put("hundred/test.bin", two_labels);
  for (const auto [classes, label] : {std::array{100, 72}, std::array{20, 4}}) {
    options.format.classes = classes;
    const Batch batch = all_of(load_data(folder / "hundred", options).train);
    EXPECT_THAT(batch.target.to_vector<int64_t>(), ElementsAre(label));
    EXPECT_EQ(batch.input.to_vector()[0], 200.0F / 255);
  }
  EXPECT_THAT(loading(), Refuses("ambiguous", "hundred"));
}

TEST_F(CifarTest, NamesTheClasses) {
  put(set / "batches.meta.txt", "a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nj\r\n\r\n");
  EXPECT_THAT(load().encoding.classes, ElementsAre("a", "b", "c", "d", "e", "f", "g", "h", "i", "j"));
}

TEST_F(CifarTest, NeverMisreadsOtherVersions) {
  const std::string two_labels = "\4" + record(72);
  EXPECT_THAT([&] { load_data(put("pickled/data_batch_1", "").parent_path(), options); },
              Refuses("Python version"));
  put(set / "data_batch_1.bin", two_labels);
  EXPECT_THAT([&] { load_data(folder / set, options); }, Refuses("data_batch_1.bin", "CIFAR-100"));
}

}  // namespace
}  // namespace plumb
