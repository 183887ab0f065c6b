#include "text/text_set.h"

#include <algorithm>

#include "upload.h"

namespace plumb {

void TextSet::add(std::span<const int32_t> ids, int64_t label) {
  const std::span kept = ids.last(std::min<size_t>(ids.size(), format_.input[0]));
  texts_.push_back({{kept.begin(), kept.end()}, label});
}

Batch TextSet::make_batch(int64_t rows) const {
  return {.input = Tensor::empty(format_.input_type(rows)),
          .target = labelled_ ? Tensor::empty(format_.target_type(rows)) : Tensor(),
          .lengths = Tensor::empty({{rows}, DType::int64})};
}

void TextSet::gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
                     const Batch& batch) const {
  const int64_t values = format_.input.count();
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    const Text& text = texts_[indices[row]];
    if (vectors_.defined()) {
      write_vectors(text, batch.input.data().subspan(row * values, values));
    } else {
      write_ids(text, batch.input.data<int64_t>().subspan(row * values, values));
    }
    if (labelled_) batch.target.data<int64_t>()[row] = text.label;
    batch.lengths.data<int64_t>()[row] = std::ssize(text.ids);
  }
}

void TextSet::write_ids(const Text& text, std::span<int64_t> row) {
  std::fill(std::ranges::copy(text.ids, row.begin()).out, row.end(), Vocabulary::padding_id);
}

void TextSet::write_vectors(const Text& text, std::span<float> row) const {
  const std::span<const float> vectors = vectors_.data();
  const int64_t features = format_.input[1];
  auto next = row.begin();
  for (const int32_t id : text.ids) next = std::copy_n(&vectors[id * features], features, next);
  std::fill(next, row.end(), 0.0F);
}

std::optional<SampleTables> TextSet::tables(const std::shared_ptr<Memory>& memory) const {
  if (!labelled_ || vectors_.defined()) return std::nullopt;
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
