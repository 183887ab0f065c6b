#pragma once

#include <vector>

#include "plumb/data/dataset.h"

namespace plumb {

/// Texts as token ids, padded on the right when gathered.
class TextSet final : public Dataset {
 public:
  /// With `vectors`, float32 [ids, features], a batch holds each id's row in place of the id.
  TextSet(const SampleFormat& format, bool labelled, Tensor vectors)
      : format_(format), labelled_(labelled), vectors_(std::move(vectors)) {}

  /// A text longer than the format's input keeps its last ids.
  void add(std::span<const int32_t> ids, int64_t label);

  int64_t size() const override { return std::ssize(texts_); }
  Batch make_batch(int64_t rows) const override;
  void gather(std::span<const int64_t> indices, std::span<const uint64_t> keys,
              const Batch& batch) const override;
  std::optional<SampleTables> tables(const std::shared_ptr<Memory>& memory) const override;

 private:
  struct Text {
    std::vector<int32_t> ids;
    int64_t label;
  };

  static void write_ids(const Text& text, std::span<int64_t> row);
  void write_vectors(const Text& text, std::span<float> row) const;

  SampleFormat format_;
  bool labelled_;
  Tensor vectors_;
  std::vector<Text> texts_;
};

}  // namespace plumb
