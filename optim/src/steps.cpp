#include "plumb/optim/steps.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/core/functions.h"
#include "plumb/core/row_share.h"

namespace plumb {
namespace {

/// The reverse of step_inputs().
Batch batch_of(const Tensors& inputs) {
  if (inputs.size() != 3 || !inputs[0].defined() || inputs[0].shape().rank() == 0) {
    throw InputError("a step takes an input with one or more rows, a target and lengths");
  }
  return {inputs[0], inputs[1], inputs[2]};
}

constexpr std::string_view optimizer_prefix = "optimizer.";

}  // namespace

struct TrainingStep::Parts {
  std::shared_ptr<Device> device;
  Layer model;
  LossFunction loss_function;
  Optimizer optimizer;
  CompileOptions options;
  Tensor loss_sum = Tensor::zeros({});
  Tensor skipped_samples = Tensor::zeros({});
  /// On the host: what has been taken out of loss_sum, and the steps since that was last done.
  Tensor earlier_loss = Tensor::zeros({2}, DType::float64);
  /// Kept so that resetting the sum allocates nothing.
  Tensor zero = Tensor::zeros({});
  std::shared_ptr<RowShare> share{};

  /// All but the optimiser's.
  TensorMap own_state() const {
    TensorMap all{
        {"loss_sum", loss_sum}, {"earlier_loss", earlier_loss}, {"skipped_samples", skipped_samples}};
    for (const auto& [name, tensor] : model.state_dict()) all["model." + name] = tensor;
    const Tensors& generators = model.generators();
    for (size_t index = 0; index < generators.size(); ++index)
      all[fmt::format("generator.{}", index)] = generators[index];
    return all;
  }

  /// The loss, and the model's output.
  Tensors forward(const Batch& batch) const {
    const Tensor y = model(batch.input, {.mode = Mode::train, .lengths = batch.lengths});
    return {loss_function(y, batch.target), y};
  }

  /// Replaces this rank's mean loss by that of the whole batch.
  Tensors minimize_over_ranks(Tensor& mean_loss, int64_t rows) const {
    share->span_batch([&](const Tensors& inputs) { return Tensors{forward(batch_of(inputs))[0]}; },
                      mean_loss);
    const Tensor own_part = mean_loss * share->weight();
    return optimizer.minimize(own_part, [&](Tensors parts) {
      parts.push_back(own_part);
      Tensors sums = share->combine(parts, rows);
      mean_loss = sums.back();
      sums.pop_back();
      return sums;
    });
  }

  Tensors trace(const Batch& batch, bool details) const {
    if (!batch.target.defined()) throw InputError("a training step needs a target");
    Tensors results = forward(batch);
    Tensor& mean_loss = results[loss];
    const Tensors gradients =
        share ? minimize_over_ranks(mean_loss, batch.rows()) : optimizer.minimize(mean_loss);
    const Tensor rows =
        share ? share->batch_rows() : constant(loss_sum.type(), static_cast<double>(batch.rows()));
    assign(loss_sum, loss_sum + optimizer.unless_skipped(reshape(mean_loss, {}) * rows));
    if (options.precision == Precision::mixed_fp16)
      assign(skipped_samples, skipped_samples + (rows - optimizer.unless_skipped(rows)));
    if (!details) return {mean_loss};
    results.insert(results.end(), gradients.begin(), gradients.end());
    return results;
  }
};

TrainingStep::TrainingStep(std::shared_ptr<Device> device, Layer model, LossFunction loss_function,
                           Optimizer optimizer, const CompileOptions& options)
    : TrainingStep(
          std::make_shared<const Parts>(Parts{std::move(device), std::move(model), std::move(loss_function),
                                              std::move(optimizer), options}),
          /*details=*/false) {}

TrainingStep::TrainingStep(const std::shared_ptr<const Parts>& parts, bool details)
    : Step(
          parts->device,
          [parts, details](const Tensors& inputs) { return parts->trace(batch_of(inputs), details); },
          parts->options),
      parts_(parts),
      details_(details) {}

TrainingStep TrainingStep::with_details() const { return {parts_, /*details=*/true}; }

TrainingStep TrainingStep::on_share(std::shared_ptr<RowShare> share) const {
  const auto parts = std::make_shared<Parts>(*parts_);
  parts->share = std::move(share);
  return {parts, details_};
}

const Tensors& TrainingStep::operator()(const Batch& batch, const CallSite& /*site*/) {
  // A float32 sum would drift over more.
  constexpr double most_steps = 1024;
  const std::span<double> earlier = parts_->earlier_loss.data<double>();
  if (earlier[1] >= most_steps) {
    earlier[0] = loss_sum();
    earlier[1] = 0;
    parts_->loss_sum.copy_from(parts_->zero);
  }
  const Tensors& results = run(step_inputs(batch));
  ++earlier[1];
  return results;
}

Graph TrainingStep::graph(const Types& inputs) const {
  const auto step = [&](const Tensors& traced) { return parts_->trace(batch_of(traced), /*details=*/false); };
  return prune(trace(step, inputs, precision()));
}

double TrainingStep::flops(const Batch& batch) const {
  return graph({batch.input.type(), batch.target.type(), batch.lengths.type()}).flops();
}

double TrainingStep::loss_sum() const {
  return parts_->earlier_loss.data<double>()[0] + parts_->loss_sum.item();
}

int64_t TrainingStep::skipped_samples() const { return static_cast<int64_t>(parts_->skipped_samples.item()); }

void TrainingStep::reset_loss_sum() {
  parts_->loss_sum.copy_from(parts_->zero);
  parts_->skipped_samples.copy_from(parts_->zero);
  std::ranges::fill(parts_->earlier_loss.data<double>(), 0);
}

TensorMap TrainingStep::state() const {
  TensorMap all = parts_->own_state();
  for (const auto& [name, tensor] : optimizer().state(model().state_dict()))
    all[std::string(optimizer_prefix) + name] = tensor;
  return all;
}

void TrainingStep::load_state(const TensorMap& saved) {
  const TensorMap own = parts_->own_state();
  // The first version of the state has none.
  TensorMap given{{"earlier_loss", Tensor::zeros({2}, DType::float64)}};
  TensorMap of_optimizer;
  for (const auto& [name, tensor] : saved) {
    if (name.starts_with(optimizer_prefix)) {
      of_optimizer[name.substr(optimizer_prefix.size())] = tensor;
    } else if (own.contains(name)) {
      given[name] = tensor;
    } else {
      throw InputError(fmt::format("the saved \"{}\" is no part of this step", name));
    }
  }
  for (const auto& [name, tensor] : own) {
    if (!given.contains(name)) throw InputError(fmt::format("the saved state has no \"{}\"", name));
    if (const TensorType& type = given.at(name).type();
        type != tensor.type() && type != widened(tensor.type())) {
      throw InputError(
          fmt::format("the saved \"{}\" is {}, but must be {}", name, type.text(), tensor.type().text()));
    }
  }
  optimizer().load_state(of_optimizer, model().state_dict());
  for (const auto& [name, tensor] : own) {
    const Tensor& values = given.at(name);
    tensor.copy_from(values.dtype() == tensor.dtype() ? values : values.to(tensor.dtype()));
  }
}

const Optimizer& TrainingStep::optimizer() const { return parts_->optimizer; }

const Layer& TrainingStep::model() const { return parts_->model; }

EvaluationStep::EvaluationStep(std::shared_ptr<Device> device, Layer model, LossFunction loss_function,
                               const CompileOptions& options)
    : Step(
          std::move(device),
          [model = std::move(model), loss_function = std::move(loss_function)](const Tensors& inputs) {
            const Batch batch = batch_of(inputs);
            Tensors results{model(batch.input, {.mode = Mode::eval, .lengths = batch.lengths})};
            if (batch.target.defined()) results.push_back(loss_function(results[output], batch.target));
            return results;
          },
          options) {}

}  // namespace plumb
