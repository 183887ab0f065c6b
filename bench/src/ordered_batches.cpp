#include "ordered_batches.h"

#include <algorithm>
#include <cstring>
#include <fmt/core.h>
#include <numeric>

#include "plumb/core/tensor_file.h"

namespace plumb {
namespace {

/// Rows are the outermost axis in memory, so each is one run of bytes.
void gather(const Tensor& whole, std::span<const int64_t> indices, Tensor& part) {
  if (!whole.defined()) return;
  if (!part.defined()) part = Tensor::empty({whole.shape().with(0, std::ssize(indices)), whole.dtype()});
  const size_t row_bytes = part.type().bytes() / indices.size();
  const auto* from = static_cast<const std::byte*>(whole.storage()->data());
  auto* to = static_cast<std::byte*>(part.storage()->data());
  for (size_t row = 0; row < indices.size(); ++row)
    std::memcpy(to + row * row_bytes, from + indices[row] * row_bytes, row_bytes);
}

std::vector<int64_t> numbers_in(const std::filesystem::path& path, const TensorMap& tensors,
                                const std::string& name, int64_t least, int64_t most) {
  const auto found = tensors.find(name);
  const auto in_range = [&](int64_t value) { return value >= least && value <= most; };
  if (found == tensors.end() || found->second.dtype() != DType::int64 ||
      !std::ranges::all_of(found->second.data<int64_t>(), in_range)) {
    throw InputError(
        fmt::format("{}: '{}' must be int64 values from {} to {}", path.string(), name, least, most));
  }
  return found->second.to_vector<int64_t>();
}

}  // namespace

OrderedBatches::OrderedBatches(Batch set, int64_t rows) : set_(std::move(set)), order_(set_.rows()) {
  std::iota(order_.begin(), order_.end(), 0);
  for (int64_t start = 0; start < set_.rows(); start += rows) starts_.push_back(start);
  starts_.push_back(set_.rows());
}

void OrderedBatches::read_order(const std::filesystem::path& path) {
  const TensorMap tensors = read_tensor_file(path).tensors;
  std::vector<int64_t> order = numbers_in(path, tensors, "order", 0, set_.rows() - 1);
  std::vector<int64_t> starts{0};
  for (const int64_t rows : numbers_in(path, tensors, "sizes", 1, std::ssize(order)))
    starts.push_back(starts.back() + rows);
  if (starts.back() != std::ssize(order)) {
    throw InputError(fmt::format("{}: 'sizes' add up to {}, but 'order' has {} values", path.string(),
                                 starts.back(), order.size()));
  }
  order_ = std::move(order);
  starts_ = std::move(starts);
}

const Batch& OrderedBatches::get(int64_t /*epoch*/, int64_t index) {
  const int64_t rows = starts_.at(index + 1) - starts_.at(index);
  const std::span<const int64_t> indices = std::span(order_).subspan(starts_[index], rows);
  Batch& batch = by_rows_[rows];
  gather(set_.input, indices, batch.input);
  gather(set_.target, indices, batch.target);
  gather(set_.lengths, indices, batch.lengths);
  batch.other_inputs.resize(set_.other_inputs.size());
  for (size_t i = 0; i < set_.other_inputs.size(); ++i)
    gather(set_.other_inputs[i], indices, batch.other_inputs[i]);
  return batch;
}

}  // namespace plumb
