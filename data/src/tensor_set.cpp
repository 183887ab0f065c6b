#include "tensor_set.h"

#include <cstring>
#include <fmt/core.h>

namespace plumb {
namespace {

constexpr std::array parts{&Batch::input, &Batch::target, &Batch::lengths};

class TensorSet final : public Dataset {
 public:
  explicit TensorSet(Batch all) : all_(std::move(all)) {}

  int64_t size() const override { return all_.rows(); }

  Batch make_batch(int64_t rows) const override {
    return all_.map(
        [&](const Tensor& all) { return Tensor::empty({all.shape().with(0, rows), all.dtype()}); });
  }

  void gather(std::span<const int64_t> indices, std::span<const uint64_t> /*keys*/,
              const Batch& batch) const override {
    const auto copy_rows = [&](const Tensor& all, const Tensor& rows) {
      if (!all.defined()) return;
      const Storage& from = *all.storage();
      const size_t bytes = from.bytes() / size();
      auto* to = static_cast<std::byte*>(rows.storage()->data());
      for (const int64_t index : indices) {
        std::memcpy(to, static_cast<const std::byte*>(from.data()) + index * bytes, bytes);
        to += bytes;
      }
    };
    for (const auto part : parts) copy_rows(all_.*part, batch.*part);
    for (size_t i = 0; i < all_.other_inputs.size(); ++i)
      copy_rows(all_.other_inputs[i], batch.other_inputs[i]);
  }

 private:
  Batch all_;
};

}  // namespace

std::shared_ptr<const Dataset> rows_of_batch(Batch all) {
  return std::make_shared<TensorSet>(std::move(all));
}

std::shared_ptr<const Dataset> tensor_dataset(const TensorArg& inputs, const Tensor& targets,
                                              const Tensor& lengths) {
  Batch all{inputs, targets, lengths};
  for (const auto part : parts) {
    Tensor& tensor = all.*part;
    if (!tensor.defined() && part != &Batch::input) continue;
    if (!tensor.storage() || tensor.shape().rank() == 0 || tensor.shape()[0] != inputs.shape()[0]) {
      throw InputError(
          fmt::format("tensor_dataset({}, {}, {}): each must be a real tensor with a row a sample",
                      inputs.type().text(), targets.type().text(), lengths.type().text()));
    }
    // A handle of its own, so that the rows stay on the host even if a GPU takes the caller's tensor.
    tensor =
        tensor.storage()->on_host() ? Tensor::over(tensor.type(), tensor.storage()->block()) : tensor.clone();
  }
  return rows_of_batch(std::move(all));
}

}  // namespace plumb
