#pragma once

#include <string>
#include <vector>

#include "plumb/data/dataset.h"

namespace plumb {

/// Labelled texts as token ids, padded on the right when gathered.
class TextSet final : public Dataset {
 public:
  explicit TextSet(const SampleFormat& format) : format_(format) {}

  /// A text longer than the format's input keeps its last words.
  void add(std::span<const std::string> words, const Vocabulary& vocabulary, int64_t label);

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

  SampleFormat format_;
  std::vector<Text> texts_;
};

}  // namespace plumb
