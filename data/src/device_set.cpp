#include "device_set.h"

#include <algorithm>

#include "crop.h"
#include "plumb/core/ops/batching.h"

namespace plumb {
namespace {

constexpr int64_t crop_values = sizeof(Crop) / sizeof(int32_t);

/// Not a Step, which would copy each result once more.
Launch launch_of(const Device& device, const Op& op, const Tensors& inputs, const Tensor& output) {
  Graph values;
  Launch launch{{op, {}, {}}, {}, {}};
  for (const Tensor& input : inputs) {
    launch.node.inputs.push_back(values.add_value(input.type()));
    launch.operands.inputs.push_back(input.defined() ? input.storage()->data() : nullptr);
  }
  launch.node.outputs.push_back(values.add_value(op.infer(launch.node.input_types())[0]));
  if (launch.node.outputs[0] != output.type()) throw InputError("a data set's tables do not fit its batches");
  launch.operands.outputs.push_back(output.storage()->data());
  launch.kernel = device.choose(launch.node);
  return launch;
}

/// Fills `part` with the rows of `whole` from `first` on.
void copy_rows(const Tensor& whole, int64_t first, const Tensor& part) {
  const size_t offset = whole.type().bytes() / whole.shape()[0] * first;
  part.storage()->memory().copy(
      part.storage()->data(), static_cast<std::byte*>(whole.storage()->data()) + offset, part.type().bytes());
}

}  // namespace

DeviceSet::DeviceSet(std::shared_ptr<Device> device, SampleTables tables, bool augment)
    : device_(std::move(device)), tables_(std::move(tables)) {
  const int64_t samples = tables_.labels.shape()[0];
  order_ = allocate({{samples}, DType::int64});
  if (!augment || tables_.augmentation.empty()) return;
  crops_on_host_ = Tensor::empty({{samples, crop_values}, DType::int32});
  crops_ = allocate(crops_on_host_.type());
}

Tensor DeviceSet::allocate(const TensorType& type) const {
  return type.present() ? Tensor::empty(type, device_->memory()) : Tensor();
}

void DeviceSet::add_batch(const Batch& on_host) {
  if (std::ranges::any_of(gatherers_,
                          [&](const Gatherer& each) { return each.batch.rows() == on_host.rows(); }))
    return;
  Gatherer& made = gatherers_.emplace_back();
  made.rows = allocate({{on_host.rows()}, DType::int64});
  if (crops_.defined()) made.crops = allocate({{on_host.rows(), crop_values}, DType::int32});
  made.batch = {allocate(on_host.input.type()), allocate(on_host.target.type()),
                allocate(on_host.lengths.type())};

  std::vector<Launch> launches;
  const auto batch_rows = [&](const Tensor& table, const Tensor& output) {
    launches.push_back(launch_of(*device_, ops::BatchRows{}, {made.rows, table}, output));
  };
  if (tables_.inputs.dtype() == DType::uint8) {
    const Shape& input = on_host.input.shape();
    const ops::BatchImages op{tables_.image, Shape(std::span(input.begin() + 1, input.end()))};
    launches.push_back(launch_of(*device_, op,
                                 {made.rows, tables_.inputs, made.crops, tables_.means, tables_.deviations},
                                 made.batch.input));
  } else {
    batch_rows(tables_.inputs, made.batch.input);
  }
  batch_rows(tables_.labels, made.batch.target);
  if (tables_.lengths.defined()) batch_rows(tables_.lengths, made.batch.lengths);
  for (Launch& launch : launches) {
    launch.operands.workspace =
        made.workspaces.emplace_back(device_->memory(), launch.kernel.workspace_bytes).data();
  }
  made.replay = device_->record(std::move(launches));
}

void DeviceSet::set_order(std::span<const int64_t> order, uint64_t augment_seed) {
  device_->memory()->copy(order_.storage()->data(), order.data(), order.size_bytes());
  if (!crops_.defined()) return;
  Crop* const crops = static_cast<Crop*>(crops_on_host_.storage()->data());
  for (size_t place = 0; place < order.size(); ++place)
    crops[place] = draw_crop(tables_.augmentation, random_at(augment_seed, place));
  crops_.copy_from(crops_on_host_);
}

const Batch& DeviceSet::gather(int64_t first, int64_t rows) {
  const Gatherer& gatherer =
      *std::ranges::find(gatherers_, rows, [](const Gatherer& each) { return each.batch.rows(); });
  copy_rows(order_, first, gatherer.rows);
  if (crops_.defined()) copy_rows(crops_, first, gatherer.crops);
  gatherer.replay();
  return gatherer.batch;
}

}  // namespace plumb
