#pragma once

#include <cstdint>
#include <memory>

#include "plumb/data/dataset.h"

namespace plumb {

/// The batches of every epoch. Each is a function of its epoch and index alone, so a run can start anywhere.
class Batches {
 public:
  virtual ~Batches() = default;

  /// Batches in an epoch.
  virtual int64_t count() const = 0;
  /// Samples in an epoch.
  virtual int64_t samples() const = 0;
  /// Both count from 0. Allocates nothing: the next call may overwrite the tensors.
  virtual const Batch& get(int64_t epoch, int64_t index) = 0;
};

/// Shuffled anew for each epoch, and augmented. A short last batch is kept, but a single last row joins the
/// batch before it, since batch norm cannot train on one row.
std::unique_ptr<Batches> training_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size,
                                          uint64_t seed);

/// In the data set's order and never augmented. The last batch may be short.
std::unique_ptr<Batches> evaluation_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size);

/// Eight batches an epoch, drawn once: standard normal values, and uniform tokens and classes. No lengths.
std::unique_ptr<Batches> synthetic_batches(const SampleFormat& format, int64_t batch_size, uint64_t seed);

}  // namespace plumb
