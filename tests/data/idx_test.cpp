#include <zlib.h>

#include "data/sample_files.h"
#include "plumb/core/files.h"

namespace plumb {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

constexpr const char* train_images = "train-images-idx3-ubyte";
constexpr const char* train_labels = "train-labels-idx1-ubyte";

class IdxTest : public DataTest {
 protected:
  IdxTest() {
    options.format = {.input = {1, 2, 3}, .classes = 3};
    put_idx_set(3, 2, 3);
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder), {}}; }

  static fs::path gzip(const fs::path& path) {
    const std::string bytes = read_file(path);
    fs::path packed = path.string() + ".gz";
    gzFile file = gzopen(packed.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    fs::remove(path);
    return packed;
  }

  void expect_the_samples() const {
    std::vector<float> pixels(18);
    for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i) / 255;
    const Data data = load();
    for (const Batch& batch : {all_of(data.train), all_of(data.test)}) {
      EXPECT_EQ(batch.input.type(), options.format.input_type(3));
      EXPECT_EQ(batch.input.to_vector(), pixels);
      EXPECT_THAT(batch.target.to_vector<int64_t>(), ElementsAre(0, 1, 2));
      EXPECT_FALSE(batch.lengths.defined());
    }
  }
};

TEST_F(IdxTest, FillsAnImageAFlatInputOrASequenceOfRows) {
  for (const Shape& input : {Shape{1, 2, 3}, Shape{6}, Shape{2, 3}}) {
    options.format.input = input;
    expect_the_samples();
  }
}

TEST_F(IdxTest, ReadsNamesWithADot) {
  for (const fs::path& path : files()) {
    std::string name = path.filename();
    name[name.find("-idx")] = '.';
    fs::rename(path, folder / name);
  }
  expect_the_samples();
}

TEST_F(IdxTest, ReadsGzippedFiles) {
  for (const fs::path& path : files()) gzip(path);
  expect_the_samples();
}

TEST_F(IdxTest, ReadsTorchvisionsFolders) {
  for (const char* under : {"MNIST/raw", "FashionMNIST/raw"}) {
    for (const fs::path& path : files()) fs::remove_all(path);
    put_idx_set(3, 2, 3, under);
    expect_the_samples();
  }
}

TEST_F(IdxTest, RefusesToChooseBetweenTwoSets) {
  for (const fs::path& path : files()) fs::remove(path);
  put_idx_set(3, 2, 3, "MNIST/raw");
  put_idx_set(3, 2, 3, "FashionMNIST/raw");
  EXPECT_THAT(loading(), Refuses("ambiguous", "/MNIST/raw", "/FashionMNIST/raw"));
  EXPECT_EQ(load_data(folder / "MNIST", options).train->size(), 3);
}

TEST_F(IdxTest, NeedsTheTrainingFilesOnlyForTraining) {
  fs::remove(folder / train_labels);
  EXPECT_THAT(loading(), Refuses(train_labels, "missing"));
  options.test_only = true;
  EXPECT_EQ(load().train, nullptr);
  EXPECT_EQ(load().test->size(), 3);
}

TEST_F(IdxTest, RefusesAFileOfTheWrongLength) {
  const std::string whole = read_file(folder / train_images);
  for (size_t size = 0; size < whole.size(); ++size) {
    put(train_images, whole.substr(0, size));
    EXPECT_THAT(loading(), Refuses(train_images, "cut off")) << size;
  }
  put(train_images, whole + "x");
  EXPECT_THAT(loading(), Refuses(train_images, "too long"));
  put(train_images, idx_file({0xffffffff, 2, 3}, "abcdef"));
  EXPECT_THAT(loading(), Refuses(train_images, "cut off"));
}

TEST_F(IdxTest, RefusesADamagedGzipStream) {
  const fs::path path = gzip(folder / train_images);
  std::string packed = read_file(path);
  put(path, packed.substr(0, packed.size() - 3));
  EXPECT_THAT(loading(), Refuses(".gz", "cut off"));
  packed[packed.size() - 6] ^= 1;
  put(path, packed);
  EXPECT_THAT(loading(), Refuses(".gz", "damaged"));
}

TEST_F(IdxTest, RefusesWrongLabels) {
  put(train_labels, idx_file({2}, {0, 1}));
  EXPECT_THAT(loading(), Refuses(train_labels, "2 labels", "3 images"));
  put(train_labels, read_file(folder / train_images));
  EXPECT_THAT(loading(), Refuses(train_labels, "not an IDX file of labels"));
  put(train_labels, idx_file({0}, ""));
  EXPECT_THAT(loading(), Refuses(train_labels, "header"));
}

TEST_F(IdxTest, OnlyTheTrainingPartAddsClasses) {
  put("t10k-labels-idx1-ubyte", idx_file({3}, {0, 3, 1}));
  EXPECT_THAT(loading(), Refuses("t10k-labels", "label 3 of sample 1", "0 to 2"));
  put(train_labels, idx_file({3}, {0, 4, 1}));
  EXPECT_EQ(load().format.classes, 5);
}

TEST_F(IdxTest, RefusesMoreThanFitsInMemoryByTheHeaderAlone) {
  options.memory = 1 << 30;
  put(train_images, idx_file({0xffffffff, 2, 3}, ""));
  EXPECT_THAT(loading(), Refuses(train_images, "cannot fit in memory", "1024 MiB is free"));
}

TEST_F(IdxTest, RefusesAWorkloadThatDoesNotFit) {
  options.format = {.input = {1, 3, 2}, .classes = 3};
  EXPECT_THAT(loading(), Refuses(train_images, "[1, 2, 3]", "[1, 3, 2]"));
  options.format = {.input = {6}, .vocabulary = 256, .classes = 3};
  EXPECT_THAT(loading(), Refuses(train_images, "token ids"));
  options.format = {.input = {6}, .target = {1}};
  EXPECT_THAT(loading(), Refuses("mse"));
}

TEST_F(IdxTest, SaysWhatIsAtAWrongPath) {
  EXPECT_THAT([&] { load_data(folder / "absent", options); }, Refuses("absent", "no such file or folder"));
  EXPECT_THAT([&] { load_data(folder / train_images, options); }, Refuses("give the folder"));
  EXPECT_THAT([&] { load_data(put("other/notes", "").parent_path(), options); },
              Refuses("other", "no data set"));
}

}  // namespace
}  // namespace plumb
