#pragma once

#include <vector>

#include "plumb/data/dataset.h"
#include "plumb/data/tokenizer.h"

namespace plumb {

/// The other inputs that texts can feed.
constexpr std::string_view mask_name = "attention_mask", token_types_name = "token_type_ids";

/// Texts as token ids, padded when gathered.
class TextSet final : public Dataset {
 public:
  struct Options {
    bool labelled = true;
    bool gives_lengths = true;
    Padding padding{Vocabulary::padding_id};
    /// With these, float32 [ids, features], a batch holds each id's row in place of the id.
    Tensor vectors{};
  };

  TextSet(SampleFormat format, Options options) : format_(std::move(format)), options_(std::move(options)) {}

  /// A text longer than the format's input keeps its last ids.
  void add(std::span<const int32_t> ids, int64_t label);
  /// For a language model. The first ids are its input, and as many of the last are its labels.
  void add_window(std::span<const int32_t> ids) { texts_.push_back({{ids.begin(), ids.end()}, 0}); }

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

  void write_ids(const Text& text, const Batch& batch, int64_t row) const;
  void write_vectors(const Text& text, std::span<float> row) const;

  SampleFormat format_;
  Options options_;
  std::vector<Text> texts_;
};

}  // namespace plumb
