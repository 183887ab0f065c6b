#pragma once

#include <map>
#include <set>

#include "plumb/core/ops/collective.h"
#include "plumb/core/plan.h"

namespace plumb {

/// Where batch norm takes its statistics when ranks share a batch.
enum class NormStatistics : uint8_t {
  /// Over all rows, as one process would.
  shared,
  /// Over each rank's own rows, which saves three small sums a layer.
  local,
};

/// One rank's rows of a batch, and the rewrite that makes a step on them equal a step on the whole batch.
/// Where the rows lie is kept in tensors, so they can move with no new plan.
class RowShare {
 public:
  RowShare(std::shared_ptr<Exchange> exchange, NormStatistics statistics);

  /// For the steps that follow. A rank whose `rows` are 0 steps on any rows, and they count for nothing.
  void place(int64_t first, int64_t rows, int64_t batch_rows);

  /// Scalars: this rank's rows as a part of 1, and the rows of the whole batch.
  const Tensor& weight() const { return weight_; }
  const Tensor& batch_rows() const { return batch_rows_; }

  /// Call it once in a trace, when `forward` has made `loss` from the trace's inputs. Unless that is a mean
  /// over the rows, it rewrites the nodes so far, so that sums over the rows span the whole batch. Throws
  /// InputError if rows are mixed in another way.
  void span_batch(const StepFunction& forward, const Tensor& loss);
  /// Call it once after that, when the gradients of weight() times the loss of this rank's `rows` were
  /// taken. It returns the sums of `parts` over the ranks, and rewrites the nodes so far: each sum starts
  /// as soon as its bucket is full, and batch norms and random draws follow the whole batch.
  Tensors combine(const Tensors& parts, int64_t rows);

 private:
  class Rewrite;

  /// What is added to a key, so that rows of this many draws get those of their place in the batch.
  const Tensor& key_shift(int64_t draws_per_row);
  void write_shift(int64_t draws_per_row, const Tensor& shift) const;

  std::shared_ptr<Exchange> exchange_;
  NormStatistics statistics_;
  std::array<int64_t, 3> place_{};
  Tensor weight_ = Tensor::zeros({});
  Tensor batch_rows_ = Tensor::zeros({});
  /// One over the batch's rows, or 0 on a rank that has none.
  Tensor row_weight_ = Tensor::zeros({});
  std::map<int64_t, Tensor> key_shifts_;
  /// From span_batch() to combine(): the ids of the values that have no axis of rows.
  std::set<int> without_rows_;
};

}  // namespace plumb
