#include "session.h"

#include <fmt/core.h>

#include "plumb/bench/exact_steps.h"
#include "plumb/models/build.h"
#include "plumb/models/imported.h"

namespace plumb {
namespace {

Layer model_from(const Workload& workload, const std::filesystem::path& weights) {
  Layer model = build_model(workload, /*seed=*/0);
  load_weights(model, weights);
  return model;
}

std::vector<Batch> batches_from(const std::vector<std::string>& paths, const SampleFormat& format,
                                const std::shared_ptr<Memory>& memory) {
  if (paths.empty()) throw InputError("'batches' is empty; name at least one batch file");
  std::vector<Batch> batches;
  batches.reserve(paths.size());
  for (const std::string& path : paths) {
    batches.push_back(read_batch_file(path, format, Mode::train));
    for (const Tensor& tensor : step_inputs(batches.back())) {
      if (tensor.defined()) tensor.storage()->move_to(memory);
    }
  }
  return batches;
}

StepFunction applying(Optimizer optimizer) {
  return [optimizer = std::move(optimizer)](const Tensors& gradients) {
    optimizer.apply(gradients);
    return Tensors{};
  };
}

/// Rows are the outermost axis in memory, so the first ones are a prefix.
Tensor leading_rows(const Tensor& whole, int64_t rows, const std::shared_ptr<Memory>& memory) {
  Tensor part = Tensor::empty({whole.shape().with(0, rows), whole.dtype()}, memory);
  memory->copy(part.storage()->data(), whole.storage()->data(), part.storage()->bytes());
  return part;
}

}  // namespace

Session::Session(const Team& team, const std::shared_ptr<Device>& device, Precision precision,
                 const Workload& workload, const std::filesystem::path& weights,
                 const std::vector<std::string>& batches)
    : workload_(workload),
      model_(model_from(workload, weights)),
      batches_(batches_from(batches, summarize(workload).format, device->memory())),
      // The protocol has every schedule state its own length, so the run's does not matter.
      training_(training_step(device, workload, model_, /*run_steps=*/1, precision)),
      evaluation_(evaluation_step(device, workload, model_, precision)),
      update_(device, applying(training_.optimizer()), {precision}) {
  if (team.is_launched()) ranks_.emplace(team, training_, batches_);
}

TensorMap Session::weights() const {
  TensorMap weights = model_.state_dict();
  for (auto& [name, tensor] : weights) tensor = tensor.to(DType::float32);
  return weights;
}

const Tensor& Session::train() {
  const size_t index = next_batch_++ % batches_.size();
  return ranks_ ? ranks_->train(static_cast<int64_t>(index)) : training_(batches_[index])[TrainingStep::loss];
}

std::vector<KernelTime> Session::profile(int64_t steps) {
  const auto next = [&] { return training_.profile(step_inputs(batches_[next_batch_++ % batches_.size()])); };
  std::vector<KernelTime> kernels = next();
  for (int64_t step = 1; step < steps; ++step) {
    const std::vector<KernelTime> more = next();
    for (size_t i = 0; i < kernels.size(); ++i) kernels[i].seconds += more.at(i).seconds;
  }
  for (KernelTime& kernel : kernels) kernel.seconds /= static_cast<double>(steps);
  return kernels;
}

std::map<std::string, int64_t> Session::trained_counts() const {
  const std::vector<std::string> names = trained_names(training_);
  std::map<std::string, int64_t> counts;
  for (size_t i = 0; i < names.size(); ++i)
    counts[names[i]] = training_.optimizer().parameters()[i].shape().count();
  return counts;
}

TensorMap Session::exact_steps(int64_t steps) {
  return ranks_ ? ranks_->exact_steps(steps) : take_exact_steps(training_, batches_[0], steps);
}

void Session::update(const std::filesystem::path& gradients) {
  const TensorMap given = read_tensor_file(gradients).tensors;
  const std::vector<std::string> names = trained_names(training_);
  Tensors ordered(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const Shape& shape = training_.optimizer().parameters()[i].shape();
    const auto found = given.find(names[i]);
    // Only an imported model can have parameters that its loss does not use.
    if (found == given.end() && workload_.graph) continue;
    if (found == given.end() || found->second.shape() != shape) {
      throw InputError(fmt::format("{}: there must be a gradient '{}' of shape {}", gradients.string(),
                                   names[i], shape.text()));
    }
    ordered[i] = found->second.to(DType::float32);
  }
  update_.run(ordered);
}

Batch Session::first_rows(int64_t rows) const {
  const Batch& whole = batches_[0];
  if (rows > whole.rows())
    throw InputError(fmt::format("'rows' is {}, but the first batch has {}", rows, whole.rows()));
  const std::shared_ptr<Memory>& memory = evaluation_.device().memory();
  Batch first = whole.map([&](const Tensor& tensor) { return leading_rows(tensor, rows, memory); });
  if (!workload_.graph || !workload_.graph->output_needs_target) first.target = {};
  return first;
}

}  // namespace plumb
