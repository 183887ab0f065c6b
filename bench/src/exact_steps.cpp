#include "plumb/bench/exact_steps.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/optim/checkpoint.h"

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

void check_range(const Tensor& tensor, std::string_view name, std::string_view meaning, int64_t largest) {
  const std::span<int64_t> values = tensor.data<int64_t>();
  const auto wrong =
      std::ranges::find_if(values, [&](int64_t value) { return value < 0 || value > largest; });
  if (wrong == values.end()) return;
  const int64_t row = (wrong - values.begin()) / (tensor.shape().count() / tensor.shape()[0]);
  throw InputError(fmt::format("{} {} in row {} of '{}' is out of range: it must be from 0 to {}", meaning,
                               *wrong, row, name, largest));
}

Batch to_batch(const TensorMap& tensors, const SampleFormat& format, Mode mode) {
  for (const auto& [name, tensor] : tensors) {
    if (name != "input" && name != "target" && name != "lengths") {
      throw InputError(fmt::format("unknown tensor '{}'; a batch has 'input', 'target' and 'lengths'", name));
    }
  }
  if (!tensors.contains("input")) throw InputError("'input' is missing");
  const Shape& given = tensors.at("input").shape();
  const int64_t rows = given.rank() > format.input.rank() ? given[0] : 1;

  Batch batch{.input = expect_tensor(tensors, "input", format.input_type(rows))};
  if (format.vocabulary > 0) check_range(batch.input, "input", "token id", format.vocabulary - 1);
  if (mode == Mode::train || tensors.contains("target")) {
    batch.target = expect_tensor(tensors, "target", format.target_type(rows));
    if (format.classes > 0) check_range(batch.target, "target", "label", format.classes - 1);
  }
  if (tensors.contains("lengths")) {
    if (format.vocabulary == 0 && format.input.rank() != 2) {
      throw InputError(
          fmt::format("'lengths' is for sequences, but the workload's input is {}", format.input.text()));
    }
    batch.lengths = expect_tensor(tensors, "lengths", {{rows}, DType::int64});
    check_range(batch.lengths, "lengths", "length", format.input[0]);
  }
  return batch;
}

}  // namespace

Batch read_batch_file(const std::filesystem::path& path, const SampleFormat& format, Mode mode) {
  const TensorFile file = read_tensor_file(path);
  try {
    return to_batch(file.tensors, format, mode);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

Metadata load_weights(const Module& model, const std::filesystem::path& path) {
  TensorFile file = read_weights(path);
  try {
    // Counters come as floats from take_exact_steps(), and from scripts that cast a whole state_dict.
    for (const auto& [name, own] : model.state_dict()) {
      const auto found = file.tensors.find(name);
      if (found != file.tensors.end() && !is_floating(own.dtype()))
        found->second = found->second.to(own.dtype());
    }
    model.load_state_dict(file.tensors);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
  return std::move(file.metadata);
}

TensorMap take_exact_steps(TrainingStep& step, const Batch& batch, int64_t steps) {
  TrainingStep detailed = step.with_details();
  const auto take = [&](bool details) -> const Tensors& { return (details ? detailed : step)(batch); };
  return take_exact_steps(step.model(), take, steps);
}

TensorMap take_exact_steps(const Module& model, const std::function<const Tensors&(bool details)>& take,
                           int64_t steps) {
  if (steps < 1) throw InputError(fmt::format("cannot take {} steps; take at least 1", steps));
  TensorMap written;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    if (!written.emplace(name, tensor.to(DType::float32)).second) {
      throw InputError(fmt::format("'{}' would name both a weight and a gradient; rename the layer", name));
    }
  };

  const Tensors& details = take(/*details=*/true);
  add("output", details[TrainingStep::output]);
  size_t gradient = TrainingStep::first_gradient;
  for (const NamedTensor& parameter : model.named_parameters())
    add("grad." + parameter.name, details[gradient++]);

  std::vector<double> losses{details[TrainingStep::loss].item()};
  while (std::ssize(losses) < steps) losses.push_back(take(/*details=*/false)[TrainingStep::loss].item());
  add("loss", Tensor::from({steps}, losses));
  for (const auto& [name, tensor] : model.state_dict()) add(name, tensor);
  return written;
}

}  // namespace plumb
