#include "plumb/models/workload_batches.h"

#include <algorithm>
#include <cstring>
#include <fmt/format.h>

#include "naming.h"
#include "plumb/core/device.h"
#include "plumb/models/imported.h"

namespace plumb {
namespace {

/// Other widths of the right kind of number are converted, since NumPy writes float64 unless told otherwise.
Tensor expect_tensor(const TensorMap& tensors, const std::string& name, const TensorType& type) {
  const auto found = tensors.find(name);
  if (found == tensors.end())
    throw InputError(fmt::format("'{}' is missing; it must be {}", name, type.text()));
  const Tensor& tensor = found->second;
  if (tensor.shape() != type.shape || is_floating(tensor.dtype()) != is_floating(type.dtype)) {
    throw InputError(
        fmt::format("'{}' is {}, but the workload needs {}", name, tensor.type().text(), type.text()));
  }
  return tensor.dtype() == type.dtype ? tensor : tensor.to(type.dtype);
}

void check_range(const Tensor& tensor, std::string_view name, std::string_view meaning, int64_t largest,
                 std::optional<int64_t> ignored = {}) {
  const std::span<int64_t> values = tensor.data<int64_t>();
  const auto wrong = std::ranges::find_if(
      values, [&](int64_t value) { return (value < 0 || value > largest) && value != ignored; });
  if (wrong == values.end()) return;
  const int64_t row = (wrong - values.begin()) / (tensor.shape().count() / tensor.shape()[0]);
  throw InputError(fmt::format("{} {} in row {} of '{}' is out of range: it must be from 0 to {}", meaning,
                               *wrong, row, name, largest));
}

/// Whole numbers have their limit instead.
void check_probabilities(const Tensor& tensor, std::string_view name) {
  if (tensor.dtype() != DType::float32) return;
  for (const float value : tensor.to_vector()) {
    if (value >= 0 && value <= 1) continue;
    throw InputError(fmt::format(
        "'{}' holds {}, but the model's binary cross-entropy needs values from 0 to 1", name, value));
  }
}

Batch to_batch(const TensorMap& tensors, const SampleFormat& format, Mode mode) {
  std::vector<std::string> names{format.input_name};
  for (const InputFormat& input : format.other_inputs) names.push_back(input.name);
  if (format.has_target) names.push_back(format.target_name);
  const auto is_named = [&](const std::string& name) { return std::ranges::count(names, name) > 0; };
  const auto settle = [&](std::string& name, const std::string& general) {
    if (!tensors.contains(name) && tensors.contains(general) && !is_named(general)) name = general;
    return name;
  };
  const std::string input = settle(names.front(), "input");
  const std::string target = format.has_target ? settle(names.back(), "target") : "";
  const bool has_lengths = tensors.contains("lengths") && !is_named("lengths");
  for (const auto& [name, tensor] : tensors) {
    if (!is_named(name) && name != "lengths") {
      throw InputError(
          fmt::format("unknown tensor '{}'; a batch has '{}' and 'lengths'", name, fmt::join(names, "', '")));
    }
  }
  if (!tensors.contains(input)) throw InputError(fmt::format("'{}' is missing", input));
  const Shape& given = tensors.at(input).shape();
  const int64_t rows = given.rank() > format.input.rank() ? given[0] : 1;

  Batch batch{.input = expect_tensor(tensors, input, format.input_type(rows))};
  if (format.vocabulary > 0) check_range(batch.input, input, "token id", format.vocabulary - 1);
  if (format.input_is_probability) check_probabilities(batch.input, input);
  for (const InputFormat& other : format.other_inputs) {
    batch.other_inputs.push_back(expect_tensor(tensors, other.name, other.type(rows)));
    if (other.vocabulary > 0)
      check_range(batch.other_inputs.back(), other.name, "value", other.vocabulary - 1);
    if (other.is_probability) check_probabilities(batch.other_inputs.back(), other.name);
  }
  if (format.has_target && (mode == Mode::train || tensors.contains(target))) {
    batch.target = expect_tensor(tensors, target, format.target_type(rows));
    if (format.classes > 0)
      check_range(batch.target, target, "label", format.classes - 1, format.ignored_label);
    if (format.target_is_probability) check_probabilities(batch.target, target);
  }
  if (has_lengths) {
    if (format.input.rank() == 0 || (format.vocabulary == 0 && format.input.rank() != 2)) {
      throw InputError(
          fmt::format("'lengths' is for sequences, but the workload's input is {}", format.input.text()));
    }
    batch.lengths = expect_tensor(tensors, "lengths", {{rows}, DType::int64});
    check_range(batch.lengths, "lengths", "length", format.input[0]);
  }
  return batch;
}

/// Rows are the outermost axis in memory, so each is one run of bytes.
Tensor repeat_rows(const Tensor& tensor, int64_t rows, const std::shared_ptr<Memory>& memory) {
  Tensor filled = Tensor::empty({tensor.shape().with(0, rows), tensor.dtype()});
  auto* to = static_cast<std::byte*>(filled.storage()->data());
  const size_t bytes = filled.type().bytes(), period = tensor.type().bytes();
  for (size_t done = 0; done < bytes; done += period)
    std::memcpy(to + done, tensor.storage()->data(), std::min(period, bytes - done));
  filled.storage()->move_to(memory);
  return filled;
}

/// As many to an epoch as synthetic_batches() has.
class RepeatedBatch final : public Batches {
 public:
  explicit RepeatedBatch(Batch batch) : batch_(std::move(batch)) {}

  int64_t count() const override { return 8; }
  int64_t samples() const override { return count() * batch_.rows(); }
  const Batch& get(int64_t /*epoch*/, int64_t /*index*/) override { return batch_; }

 private:
  Batch batch_;
};

}  // namespace

Batch read_batch_file(const std::filesystem::path& path, const SampleFormat& format, Mode mode) {
  const TensorFile file = read_tensor_file(path);
  return with_label(path.string(), [&] { return to_batch(file.tensors, format, mode); });
}

Batch empty_batch(const SampleFormat& format, int64_t rows, const std::shared_ptr<Memory>& memory) {
  Batch batch{.input = Tensor::empty(format.input_type(rows), memory)};
  if (format.has_target) batch.target = Tensor::empty(format.target_type(rows), memory);
  for (const InputFormat& input : format.other_inputs)
    batch.other_inputs.push_back(Tensor::empty(input.type(rows), memory));
  return batch;
}

std::unique_ptr<Batches> synthetic_batches(const Workload& workload, uint64_t seed,
                                           const std::shared_ptr<Device>& device) {
  const SampleFormat format = summarize(workload).format;
  if (!workload.graph) return synthetic_batches(format, workload.batch, seed, device);
  const std::shared_ptr<Memory> memory = device ? device->memory() : host_memory();
  const Batch example = read_batch_file(workload.graph->batch_path(), format, Mode::train);
  return std::make_unique<RepeatedBatch>(
      example.map([&](const Tensor& tensor) { return repeat_rows(tensor, workload.batch, memory); }));
}

void require_rows(const Workload& workload, Batches& batches, std::string_view part) {
  if (!workload.graph) return;
  workload.graph->require_rows(batches.rows(0, 0), fmt::format("the first {} batch", part));
  workload.graph->require_rows(batches.rows(0, batches.count() - 1),
                               fmt::format("with {} samples in batches of {}, the last {} batch",
                                           batches.samples(), batches.rows(0, 0), part));
}

}  // namespace plumb
