#include "plumb/bench/exact_steps.h"

#include <fmt/core.h>

#include "plumb/optim/checkpoint.h"

namespace plumb {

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

std::vector<std::string> trained_names(const TrainingStep& step) {
  std::map<const Storage*, std::string> name_of;
  for (const auto& [name, tensor] : step.model().named_parameters()) name_of[tensor.storage().get()] = name;
  std::vector<std::string> names;
  for (const Tensor& tensor : step.optimizer().parameters())
    names.push_back(name_of.at(tensor.storage().get()));
  return names;
}

TensorMap take_exact_steps(TrainingStep& step, const Batch& batch, int64_t steps) {
  TrainingStep detailed = step.with_details();
  const auto take = [&](bool details) -> const Tensors& { return (details ? detailed : step)(batch); };
  return take_exact_steps(step, take, steps);
}

TensorMap take_exact_steps(const TrainingStep& step, const std::function<const Tensors&(bool details)>& take,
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
  const std::vector<std::string> names = trained_names(step);
  for (size_t i = 0; i < names.size(); ++i) {
    if (step.optimizer().has_gradient(i)) add("grad." + names[i], details[TrainingStep::first_gradient + i]);
  }

  std::vector<double> losses{details[TrainingStep::loss].item()};
  while (std::ssize(losses) < steps) losses.push_back(take(/*details=*/false)[TrainingStep::loss].item());
  add("loss", Tensor::from({steps}, losses));
  for (const auto& [name, tensor] : step.model().state_dict()) add(name, tensor);
  return written;
}

}  // namespace plumb
