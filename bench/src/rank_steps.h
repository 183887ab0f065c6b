#pragma once

#include <map>

#include "plumb/distributed/data_parallel.h"

namespace plumb {

/// A runner's training steps when it is one of several ranks. Batch norm is local, as it is in PyTorch's
/// DistributedDataParallel.
class RankSteps {
 public:
  /// `step` and `batches` must outlive it.
  RankSteps(const Team& team, TrainingStep& step, const std::vector<Batch>& batches);

  /// On this rank's share of a batch. Returns the loss.
  const Tensor& train(int64_t index);
  /// Every rank takes the whole first batch, so that the result is one process's, with batch norm too.
  TensorMap exact_steps(int64_t steps);

 private:
  /// Each batch `copies` times over, with the rows that were asked for kept on the device.
  class Listed final : public Batches {
   public:
    Listed(const std::vector<Batch>& batches, int64_t copies, std::shared_ptr<Memory> memory)
        : batches_(batches), copies_(copies), memory_(std::move(memory)) {}

    int64_t count() const override { return std::ssize(batches_); }
    int64_t samples() const override { return count() * copies_ * batches_[0].rows(); }
    /// One copy.
    const Batch& get(int64_t /*epoch*/, int64_t index) override { return batches_[index]; }
    int64_t rows(int64_t /*epoch*/, int64_t index) override { return copies_ * batches_[index].rows(); }
    Batch get_rows(int64_t epoch, int64_t index, int64_t first, int64_t rows) override;

   private:
    const std::vector<Batch>& batches_;
    int64_t copies_;
    std::shared_ptr<Memory> memory_;
    std::map<std::array<int64_t, 3>, Batch> parts_;
  };

  DataParallel ranks_;
  Listed shared_, repeated_;
};

}  // namespace plumb
