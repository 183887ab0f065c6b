#include "text_set.h"

#include <algorithm>

#include "upload.h"

namespace plumb {

void TextSet::add(std::span<const std::string> words, const Vocabulary& vocabulary, int64_t label) {
  std::vector<int32_t> ids(std::min<size_t>(words.size(), format_.input.count()));
  std::ranges::transform(words.last(ids.size()), ids.begin(),
                         [&](const std::string& word) { return vocabulary.id(word); });
  texts_.push_back({std::move(ids), label});
}

Batch TextSet::make_batch(int64_t rows) const {
  return {.input = Tensor::empty(format_.input_type(rows)),
          .target = Tensor::empty(format_.target_type(rows)),
          .lengths = Tensor::empty({{rows}, DType::int64})};
}

void TextSet::gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
                     const Batch& batch) const {
  const std::span<int64_t> input = batch.input.data<int64_t>();
  const std::span<int64_t> target = batch.target.data<int64_t>();
  const std::span<int64_t> lengths = batch.lengths.data<int64_t>();
  std::ranges::fill(input, Vocabulary::padding_id);
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    const Text& text = texts_[indices[row]];
    std::ranges::copy(text.ids, &input[row * format_.input.count()]);
    target[row] = text.label;
    lengths[row] = std::ssize(text.ids);
  }
}

std::optional<SampleTables> TextSet::tables(const std::shared_ptr<Memory>& memory) const {
  const int64_t time = format_.input.count();
  std::vector<int32_t> ids(size() * time, Vocabulary::padding_id);
  std::vector<int32_t> labels(size());
  std::vector<int32_t> lengths(size());
  for (int64_t row = 0; row < size(); ++row) {
    const Text& text = texts_[row];
    std::ranges::copy(text.ids, &ids[row * time]);
    labels[row] = static_cast<int32_t>(text.label);
    lengths[row] = static_cast<int32_t>(text.ids.size());
  }
  return SampleTables{.inputs = upload({size(), time}, ids, memory),
                      .labels = upload({size()}, labels, memory),
                      .lengths = upload({size()}, lengths, memory)};
}

}  // namespace plumb
