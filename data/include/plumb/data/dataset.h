#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "plumb/data/sample.h"
#include "plumb/data/vocabulary.h"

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
  /// For texts: the vocabulary that saved weights were trained with. Otherwise one is built from the training
  /// part.
  std::optional<Vocabulary> vocabulary{};
  /// Leaves Data::train null, and reads the training part only if a vocabulary has to be built.
  bool test_only = false;
};

struct Data {
  std::shared_ptr<const Dataset> train{};
  std::shared_ptr<const Dataset> test{};
  /// For texts only.
  std::optional<Vocabulary> vocabulary{};
};

/// Reads the IDX (MNIST, Fashion-MNIST), CIFAR-10 or aclImdb data that is in `folder`. Throws InputError,
/// naming the file and the cause, for data that is missing or damaged or does not fit `options.format`.
Data load_data(const std::filesystem::path& folder, const DataOptions& options);

}  // namespace plumb
