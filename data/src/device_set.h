#pragma once

#include <list>
#include <span>

#include "plumb/core/device.h"
#include "plumb/data/dataset.h"

namespace plumb {

/// A data set on a device, with the order of one epoch. Making a batch from it moves nothing from the host
/// and never waits.
class DeviceSet {
 public:
  /// Batches are augmented only if `augment` is set. Throws Error if the device is out of memory.
  DeviceSet(std::shared_ptr<Device> device, SampleTables tables, bool augment);

  /// Prepares batches of the types of `on_host`, unless it has done so.
  void add_batch(const Batch& on_host);
  /// The image at place i of the order is augmented by the key random_at(augment_seed, i).
  void set_order(std::span<const int64_t> order, uint64_t augment_seed);
  /// `rows` must be those of a batch that was added, and `first` is a place in the order.
  const Batch& gather(int64_t first, int64_t rows);

 private:
  /// The launches that make one size of batch from a part of the order.
  struct Gatherer {
    Tensor rows{}, crops{};
    Batch batch{};
    std::list<Storage> workspaces{};
    Device::Replay replay{};
  };

  Tensor allocate(const TensorType& type) const;

  std::shared_ptr<Device> device_;
  SampleTables tables_;
  Tensor order_;
  /// Both undefined without augmentation.
  Tensor crops_, crops_on_host_;
  std::list<Gatherer> gatherers_;
};

}  // namespace plumb
