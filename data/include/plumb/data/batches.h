#pragma once

#include <cstdint>
#include <memory>

#include "plumb/data/dataset.h"

namespace plumb {

class Device;
struct Plan;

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

  // For ranks that share each batch. Unless they are overridden, both make the whole batch.

  virtual int64_t rows(int64_t epoch, int64_t index) { return get(epoch, index).rows(); }
  /// Those rows of get(), which last as long.
  virtual Batch get_rows(int64_t epoch, int64_t index, int64_t first, int64_t rows);
};

/// Where batches are made. They have the same bits wherever that is.
///
/// A device with memory of its own holds the whole data set and gathers each batch itself. If the set does
/// not fit there, batches are gathered on the host, as they are for the CPU.
struct Placement {
  std::shared_ptr<Device> device{};
  /// The bytes that must still be free on the device once it holds the set.
  size_t room = 0;
};

/// The room that a run of this plan needs, with its evaluation and a short last batch.
size_t room_for(const Plan& plan);

/// Shuffled anew for each epoch, and augmented. A short last batch is kept, but a single last row joins the
/// batch before it, since batch norm cannot train on one row.
std::unique_ptr<Batches> training_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size,
                                          uint64_t seed, const Placement& placement = {});

/// In the data set's order and never augmented. The last batch may be short.
std::unique_ptr<Batches> evaluation_batches(std::shared_ptr<const Dataset> dataset, int64_t batch_size,
                                            const Placement& placement = {});

/// Eight batches an epoch, drawn once: standard normal values, and uniform tokens and classes. No lengths.
/// With a device, they are moved there once.
std::unique_ptr<Batches> synthetic_batches(const SampleFormat& format, int64_t batch_size, uint64_t seed,
                                           const std::shared_ptr<Device>& device = nullptr);

}  // namespace plumb
