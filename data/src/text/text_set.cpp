#include "text/text_set.h"

#include <algorithm>

#include "upload.h"

namespace plumb {

void TextSet::add(std::span<const int32_t> ids, int64_t label) {
  const std::span kept = ids.last(std::min<size_t>(ids.size(), format_.input[0]));
  texts_.push_back({{kept.begin(), kept.end()}, label});
}

Batch TextSet::make_batch(int64_t rows) const {
  Batch batch{.input = Tensor::empty(format_.input_type(rows)),
              .target = options_.labelled ? Tensor::empty(format_.target_type(rows)) : Tensor(),
              .lengths = options_.gives_lengths ? Tensor::empty({{rows}, DType::int64}) : Tensor()};
  for (const InputFormat& other : format_.other_inputs)
    batch.other_inputs.push_back(Tensor::empty(other.type(rows)));
  return batch;
}

void TextSet::gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
                     const Batch& batch) const {
  const int64_t values = format_.input.count();
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    const Text& text = texts_[indices[row]];
    if (options_.vectors.defined()) {
      write_vectors(text, batch.input.data().subspan(row * values, values));
    } else {
      write_ids(text, batch, row);
    }
    if (options_.labelled && format_.labels.rank() > 0) {
      std::ranges::copy(std::span(text.ids).last(values), &batch.target.data<int64_t>()[row * values]);
    } else if (options_.labelled) {
      batch.target.data<int64_t>()[row] = text.label;
    }
    if (options_.gives_lengths) batch.lengths.data<int64_t>()[row] = std::ssize(text.ids);
  }
}

void TextSet::write_ids(const Text& text, const Batch& batch, int64_t row) const {
  const int64_t time = format_.input[0], length = std::min(time, std::ssize(text.ids));
  const int64_t first = row * time + (options_.padding.left ? time - length : 0);
  const std::span<int64_t> ids = batch.input.data<int64_t>();
  std::fill_n(&ids[row * time], time, options_.padding.id);
  std::copy_n(text.ids.begin(), length, ids.begin() + first);
  for (size_t other = 0; other < batch.other_inputs.size(); ++other) {
    const auto write = [&](auto values) {
      std::fill_n(&values[row * time], time, 0);
      if (format_.other_inputs[other].name == mask_name) std::fill_n(values.begin() + first, length, 1);
    };
    const Tensor& tensor = batch.other_inputs[other];
    tensor.dtype() == DType::int64 ? write(tensor.data<int64_t>()) : write(tensor.data<float>());
  }
}

void TextSet::write_vectors(const Text& text, std::span<float> row) const {
  const std::span<const float> vectors = options_.vectors.data();
  const int64_t features = format_.input[1];
  auto next = row.begin();
  for (const int32_t id : text.ids) next = std::copy_n(&vectors[id * features], features, next);
  std::fill(next, row.end(), 0.0F);
}

std::optional<SampleTables> TextSet::tables(const std::shared_ptr<Memory>& memory) const {
  // An imported model's texts, which have no lengths, stay on the host.
  if (!options_.labelled || options_.vectors.defined() || !options_.gives_lengths) return std::nullopt;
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
