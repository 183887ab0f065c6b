#include "plumb/data/batches.h"

#include <algorithm>
#include <fmt/core.h>
#include <numeric>

#include "device_set.h"
#include "plumb/core/plan.h"
#include "plumb/core/random.h"

namespace plumb {
namespace {

/// One seed serves a whole run, so each use of it takes a stream of its own, far from those of the weights.
enum class Stream : uint64_t { shuffle = uint64_t{1} << 60, augment, synthetic };

uint64_t stream_seed(uint64_t seed, Stream stream, int64_t epoch = 0) {
  return random_at(random_at(seed, static_cast<uint64_t>(stream)), epoch);
}

int64_t checked_batch_size(int64_t batch_size) {
  if (batch_size < 1)
    throw InputError(fmt::format("the batch size is {}; it must be at least 1", batch_size));
  return batch_size;
}

void check_index(int64_t index, int64_t count) {
  if (index < 0 || index >= count) {
    throw InputError(fmt::format("there is no batch {}: an epoch has {}", index, count));
  }
}

void check_rows(int64_t first, int64_t rows, const Batch& batch) {
  if (first < 0 || rows < 1 || first + rows > batch.rows())
    throw InputError(fmt::format("a batch of {} has no {} rows from row {} on", batch.rows(), rows, first));
}

/// It shares the values, if they are on the host.
Tensor rows_of(const Tensor& tensor, int64_t first, int64_t rows) {
  const Tensor all = tensor.storage()->on_host() ? tensor : tensor.clone();
  const size_t offset = all.type().bytes() / all.shape()[0] * first;
  return Tensor::over({all.shape().with(0, rows), all.dtype()},
                      {all.storage()->block(), static_cast<std::byte*>(all.storage()->data()) + offset});
}

Batch rows_of(const Batch& batch, int64_t first, int64_t rows) {
  return batch.map([&](const Tensor& tensor) { return rows_of(tensor, first, rows); });
}

class GatheredBatches final : public Batches {
 public:
  /// With a seed they are for training.
  GatheredBatches(std::shared_ptr<const Dataset> dataset, int64_t batch_size, std::optional<uint64_t> seed,
                  const Placement& placement)
      : dataset_(std::move(dataset)), seed_(seed) {
    if (!dataset_ || dataset_->size() == 0) throw InputError("there are no samples to make batches of");
    order_.resize(dataset_->size());
    std::iota(order_.begin(), order_.end(), 0);
    batch_size_ = std::min(checked_batch_size(batch_size), samples());
    count_ = ceil_div(samples(), batch_size_);
    if (seed_ && samples() % batch_size_ == 1) --count_;

    const int64_t last_rows = samples() - (count_ - 1) * batch_size_;
    last_ = dataset_->make_batch(last_rows);
    full_ = last_rows == batch_size_ ? last_ : dataset_->make_batch(batch_size_);
    if (seed_) keys_.reserve(std::max(batch_size_, last_rows));
    if (placement.device && placement.device->memory() != host_memory()) hold_on_device(placement);
  }

  int64_t count() const override { return count_; }
  int64_t samples() const override { return std::ssize(order_); }

  const Batch& get(int64_t epoch, int64_t index) override {
    const Batch* on_device = fill(whole(index), epoch, index, 0);
    return on_device != nullptr ? *on_device : whole(index);
  }

  int64_t rows(int64_t /*epoch*/, int64_t index) override { return whole(index).rows(); }

  Batch get_rows(int64_t epoch, int64_t index, int64_t first, int64_t rows) override {
    check_rows(first, rows, whole(index));
    const Batch part = rows_of(whole(index), 0, rows);
    if (on_device_) on_device_->add_batch(part);
    const Batch* on_device = fill(part, epoch, index, first);
    return on_device != nullptr ? *on_device : part;
  }

 private:
  const Batch& whole(int64_t index) const {
    check_index(index, count_);
    return index + 1 == count_ ? last_ : full_;
  }

  /// With the samples of that batch from `first_row` on. On a device it fills, and returns, another.
  const Batch* fill(const Batch& batch, int64_t epoch, int64_t index, int64_t first_row) {
    const int64_t first = index * batch_size_ + first_row;
    if (seed_ && epoch != shuffled_epoch_) shuffle(epoch);
    if (on_device_) return &on_device_->gather(first, batch.rows());
    dataset_->gather(std::span(order_).subspan(first, batch.rows()), keys_for(epoch, first, batch.rows()),
                     batch);
    if (const int64_t next = first + batch_size_; index + 1 < count_ && next < samples()) {
      const int64_t rows = std::min(batch.rows(), samples() - next);
      dataset_->prepare(std::span(order_).subspan(next, rows), keys_for(epoch, next, rows));
    }
    return nullptr;
  }

  /// None outside training. They last until the next call.
  std::span<const uint64_t> keys_for(int64_t epoch, int64_t first, int64_t rows) {
    if (!seed_) return {};
    const uint64_t stream = stream_seed(*seed_, Stream::augment, epoch);
    keys_.clear();
    for (int64_t row = 0; row < rows; ++row) keys_.push_back(random_at(stream, first + row));
    return keys_;
  }

  void hold_on_device(const Placement& placement) {
    // Tables have no place for them.
    if (!full_.other_inputs.empty()) return;
    const std::shared_ptr<Memory>& memory = placement.device->memory();
    try {
      const Storage room(memory, placement.room);
      std::optional<SampleTables> tables = dataset_->tables(memory);
      if (!tables) return;
      on_device_.emplace(placement.device, std::move(*tables), /*augment=*/seed_.has_value());
      on_device_->add_batch(full_);
      on_device_->add_batch(last_);
      if (!seed_) on_device_->set_order(order_, /*augment_seed=*/0);
    } catch (const InputError&) {
      throw;
    } catch (const Error&) {
      // Out of memory. The host can make the same batches.
      on_device_.reset();
    }
  }

  /// Not std::shuffle, whose order differs between standard libraries.
  void shuffle(int64_t epoch) {
    Random random(stream_seed(*seed_, Stream::shuffle, epoch));
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t i = samples() - 1; i > 0; --i) std::swap(order_[i], order_[random.below(i + 1)]);
    if (on_device_) on_device_->set_order(order_, stream_seed(*seed_, Stream::augment, epoch));
    shuffled_epoch_ = epoch;
  }

  std::shared_ptr<const Dataset> dataset_;
  std::optional<uint64_t> seed_;
  int64_t batch_size_ = 0;
  int64_t count_ = 0;
  std::vector<int64_t> order_;
  std::optional<int64_t> shuffled_epoch_;
  std::vector<uint64_t> keys_;
  Batch full_, last_;
  std::optional<DeviceSet> on_device_;
};

/// Whole numbers below `limit` for an int64 type.
Tensor draw(const TensorType& type, int64_t limit, Random& random) {
  Tensor tensor = Tensor::empty(type);
  if (type.dtype == DType::int64) {
    std::ranges::generate(tensor.data<int64_t>(), [&] { return random.below(limit); });
  } else {
    std::ranges::generate(tensor.data<float>(), [&] { return static_cast<float>(random.normal()); });
  }
  return tensor;
}

class SyntheticBatches final : public Batches {
 public:
  SyntheticBatches(const SampleFormat& format, int64_t batch_size, uint64_t seed,
                   const std::shared_ptr<Memory>& memory) {
    Random random(stream_seed(seed, Stream::synthetic));
    for (Batch& batch : batches_) {
      batch.input = draw(format.input_type(batch_size), format.vocabulary, random);
      if (format.has_target) batch.target = draw(format.target_type(batch_size), format.classes, random);
      for (const InputFormat& other : format.other_inputs)
        batch.other_inputs.push_back(draw(other.type(batch_size), other.vocabulary, random));
      batch.map([&](const Tensor& tensor) {
        tensor.storage()->move_to(memory);
        return tensor;
      });
    }
  }

  int64_t count() const override { return std::ssize(batches_); }
  int64_t samples() const override { return count() * batches_[0].rows(); }
  const Batch& get(int64_t /*epoch*/, int64_t index) override {
    check_index(index, count());
    return batches_[index];
  }

 private:
  std::array<Batch, 8> batches_;
};

}  // namespace

Batch Batches::get_rows(int64_t epoch, int64_t index, int64_t first, int64_t rows) {
  const Batch& batch = get(epoch, index);
  check_rows(first, rows, batch);
  return rows_of(batch, first, rows);
}

size_t room_for(const Plan& plan) {
  // A GPU's libraries load code and take memory of their own as they are first used.
  constexpr size_t for_libraries = size_t{512} << 20;
  // One arena each to train, to evaluate, and to try the kernels of another batch size.
  return plan.state_bytes() + 3 * plan.arena.bytes + for_libraries;
}

std::unique_ptr<Batches> training_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size,
                                          uint64_t seed, const Placement& placement) {
  return std::make_unique<GatheredBatches>(std::move(dataset), batch_size, seed, placement);
}

std::unique_ptr<Batches> evaluation_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size,
                                            const Placement& placement) {
  return std::make_unique<GatheredBatches>(std::move(dataset), batch_size, std::nullopt, placement);
}

std::unique_ptr<Batches> synthetic_batches(const SampleFormat& format, int64_t batch_size, uint64_t seed,
                                           const std::shared_ptr<Device>& device) {
  return std::make_unique<SyntheticBatches>(format, checked_batch_size(batch_size), seed,
                                            device ? device->memory() : host_memory());
}

}  // namespace plumb
