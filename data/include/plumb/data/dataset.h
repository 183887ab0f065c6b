#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "plumb/data/encoding.h"
#include "plumb/data/sample.h"
#include "plumb/data/table_options.h"
#include "plumb/data/text_options.h"

namespace plumb {

/// A whole data set as tensors, from which a device can gather batches itself.
struct SampleTables {
  /// uint8 [samples, values], each image in the order in which a batch stores it, or int32 [samples, time].
  Tensor inputs{};
  /// int32 [samples]
  Tensor labels{};
  /// int32 [samples], for texts only.
  Tensor lengths{};

  // The rest is for images only.

  /// [channels, height, width]
  Shape image{};
  /// float32 [values], or both undefined.
  Tensor means{};
  Tensor deviations{};
  Augmentation augmentation{};
};

/// Samples that can be copied into a batch in any order.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  /// Uninitialised host tensors for gather() to fill.
  virtual Batch make_batch(int64_t rows) const = 0;
  /// Fills one row of `batch` for each index, without allocating. A set that augments its samples does so
  /// only if there are `keys`: one random number for each index.
  virtual void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
                      const Batch& batch) const = 0;
  /// A hint that these will be the next indices gathered, for a set that reads its samples from files.
  virtual void prefetch(std::span<const int64_t> /*indices*/) const {}
  /// The same hint with their keys, for a set that also augments ahead.
  virtual void prepare(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/) const {
    prefetch(indices);
  }
  /// A copy of the set in `memory`. Without one, batches are always gathered on the host.
  virtual std::optional<SampleTables> tables(const std::shared_ptr<Memory>& /*memory*/) const {
    return std::nullopt;
  }
};

/// Samples that are rows of your own tensors, which it shares if they are on the host. `targets` and
/// `lengths` may be undefined. Throws InputError unless all have the same number of rows.
std::shared_ptr<const Dataset> tensor_dataset(const TensorArg& inputs, const Tensor& targets = {},
                                              const Tensor& lengths = {});

struct DataOptions {
  SampleFormat format{};
  /// For images only.
  Normalization normalization{};
  Augmentation augmentation{};
  ImageOptions images{};
  /// What saved weights were trained with. Otherwise it is learnt from the training part.
  std::optional<Encoding> encoding{};
  /// Leaves Data::train and Data::validation null. A set with no parts of its own is then all test part, and
  /// needs no labels: without them, its batches have an undefined target.
  bool test_only = false;
  /// The share of the training part to hold out, from 0 to below 1. Which samples does not depend on any
  /// seed.
  double validation = 0;
  TableOptions table{};
  std::filesystem::path word_vectors{};
  /// How many threads decode image files.
  int threads = 1;
  /// Image files that take more than this once decoded are streamed, not held.
  int64_t image_memory = int64_t{2} << 30;
  /// The bytes that are free. Images, arrays and tables that need more are refused before they are read, or
  /// streamed.
  int64_t memory = std::numeric_limits<int64_t>::max();
  /// Of text files that are not UTF-8: see decode_text().
  std::string text_encoding{};
  /// The names of the classes, by label, in place of those that the files give.
  std::vector<std::string> classes{};
  /// For arrays: what their inputs and their targets are divided by.
  std::optional<double> pixel_scale{}, target_scale{};
  /// An imported model cannot follow the data. So Data::format keeps its classes even if the data has fewer,
  /// arrays must have its shapes, and batches have no lengths.
  bool imported = false;
  TextOptions texts{};
};

struct Data {
  std::shared_ptr<const Dataset> train{};
  /// Null unless it was asked for, or the set has one.
  std::shared_ptr<const Dataset> validation{};
  /// Null if the set has none.
  std::shared_ptr<const Dataset> test{};
  Encoding encoding{};
  /// As really read: the number of classes, and the features of a series or of word vectors, follow the
  /// files.
  SampleFormat format{};
  /// float32 [vocabulary, features]: the start of an embedding, from word vectors. Otherwise undefined.
  Tensor embedding{};
  /// Of the contents as parsed, so that a resumed run can refuse other data.
  std::string fingerprint{};
  /// The file, row or time of each test sample. Empty if they have only their numbers.
  std::vector<std::string> test_names{};
  /// For a series: the target's last value before each test sample, scaled as the targets are. Repeating it
  /// is the forecast to beat. Encoding::target has the scaling.
  std::vector<float> last_values{};
  /// For a series: one sample with no target, which predicts the step after the last row, and that step's
  /// time.
  std::shared_ptr<const Dataset> forecast{};
  std::string forecast_name{};
  /// What was skipped or assumed.
  std::vector<std::string> notices{};
  /// How it was read, in a few lines for people.
  std::vector<std::string> description{};
};

/// Recognises and reads the data set in a folder or file; see docs/data.md. Throws InputError, naming the
/// file and the cause, for data that is missing or damaged or does not fit `options.format`.
Data load_data(const std::filesystem::path& path, const DataOptions& options);

}  // namespace plumb
