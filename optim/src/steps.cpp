#include "plumb/optim/steps.h"

#include <algorithm>
#include <fmt/core.h>

#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/loss_totals.h"
#include "plumb/core/row_share.h"

namespace plumb {
namespace {

/// The reverse of step_inputs().
Batch batch_of(const Tensors& inputs) {
  if (inputs.size() < 3 || !inputs[0].defined() || inputs[0].shape().rank() == 0) {
    throw InputError("a step takes an input with one or more rows, a target and lengths");
  }
  return {inputs[0], inputs[1], inputs[2], Tensors(inputs.begin() + 3, inputs.end())};
}

/// Returns the output. The loss stays undefined if it needs a target and the batch has none.
Tensor run_model(const Layer& model, const LossFunction& loss_function, const Batch& batch, Mode mode,
                 OwnLoss& loss) {
  Tensor output = model(batch.input, {.mode = mode,
                                      .lengths = batch.lengths,
                                      .other_inputs = batch.other_inputs,
                                      .target = batch.target,
                                      .loss = loss_function ? nullptr : &loss});
  if (!batch.target.defined()) return output;
  if (loss_function) loss.value = loss_function(output, batch.target);
  if (!loss_function && !loss.value.defined())
    throw InputError("the step has no loss function, and the model has no loss of its own");
  return output;
}

constexpr std::string_view optimizer_prefix = "optimizer.";

/// The sums over those batches that count by the weight of their labels.
struct SumsByLabels {
  /// Only the last includes skipped steps. Subtracting it on the device would take a launch.
  enum Sum : uint8_t { loss, weight, samples, offered_samples };

  TensorMap state() const {
    return {{"by_labels.loss", recent[loss]},
            {"by_labels.weight", recent[weight]},
            {"by_labels.samples", recent[samples]},
            {"by_labels.offered_samples", recent[offered_samples]},
            {"by_labels.earlier", earlier}};
  }

  void add(Sum sum, const Tensor& term) const { assign(recent[sum], recent[sum] + term); }
  double total(Sum sum) const { return earlier.data<double>()[sum] + recent[sum].item(); }

  void move_to_host(const Tensor& zero) const {
    for (const Sum sum : {loss, weight, samples, offered_samples}) {
      earlier.data<double>()[sum] = total(sum);
      recent[sum].copy_from(zero);
    }
  }

  std::array<Tensor, 4> recent{Tensor::zeros({}), Tensor::zeros({}), Tensor::zeros({}), Tensor::zeros({})};
  /// On the host: what has been taken out of those.
  Tensor earlier = Tensor::zeros({4}, DType::float64);
};

}  // namespace

StepInputs::StepInputs(const Batch& batch)
    : tensors_{batch.input, batch.target, batch.lengths}, size_(3 + batch.other_inputs.size()) {
  if (size_ > tensors_.size())
    throw InputError(fmt::format("a batch may have at most {} inputs", SampleFormat::max_inputs));
  std::ranges::copy(batch.other_inputs, tensors_.begin() + 3);
}

Types step_input_types(const SampleFormat& format, int64_t rows) {
  Types types{format.input_type(rows), format.target_type(rows), {}};
  for (const InputFormat& input : format.other_inputs) types.push_back(input.type(rows));
  return types;
}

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
  SumsByLabels by_labels{};
  /// Kept so that resetting the sum allocates nothing.
  Tensor zero = Tensor::zeros({});
  std::shared_ptr<RowShare> share{};

  /// All but the optimiser's.
  TensorMap own_state() const {
    TensorMap all{
        {"loss_sum", loss_sum}, {"earlier_loss", earlier_loss}, {"skipped_samples", skipped_samples}};
    all.merge(by_labels.state());
    for (const auto& [name, tensor] : model.state_dict()) all["model." + name] = tensor;
    const Tensors& generators = model.generators();
    for (size_t index = 0; index < generators.size(); ++index)
      all[fmt::format("generator.{}", index)] = generators[index];
    return all;
  }

  /// The loss, and the model's output.
  Tensors forward(const Batch& batch) const {
    OwnLoss found;
    const Tensor y = run_model(model, loss_function, batch, Mode::train, found);
    if (!found.value.defined()) throw InputError("a training step needs a target");
    return {found.value, y};
  }

  /// Replaces this rank's mean loss, and its weight if it has one, by those of the whole batch.
  Tensors minimize_over_ranks(Tensor& mean_loss, Tensor& weight, int64_t rows) const {
    share->span_batch([&](const Tensors& inputs) { return Tensors{forward(batch_of(inputs))[0]}; },
                      mean_loss);
    const Tensor own_part = mean_loss * share->weight();
    Tensors own{own_part};
    if (weight.defined()) own.push_back(masked_fill(weight, eq(share->weight(), 0), 0));
    return optimizer.minimize(own_part, [&](Tensors parts) {
      const size_t gradients = parts.size();
      parts.insert(parts.end(), own.begin(), own.end());
      Tensors sums = share->combine(parts, rows);
      mean_loss = sums[gradients];
      if (weight.defined()) weight = sums.back();
      sums.resize(gradients);
      return sums;
    });
  }

  Tensors trace(const Batch& batch, bool details) const {
    Tensors results = forward(batch);
    Tensor& mean_loss = results[loss];
    Tensor weight = weight_of_loss(mean_loss);
    const Tensors gradients =
        share ? minimize_over_ranks(mean_loss, weight, batch.rows()) : optimizer.minimize(mean_loss);
    const Tensor rows =
        share ? share->batch_rows() : constant(loss_sum.type(), static_cast<double>(batch.rows()));
    if (weight.defined()) {
      by_labels.add(SumsByLabels::loss, optimizer.unless_skipped(weighted_loss(mean_loss, weight)));
      by_labels.add(SumsByLabels::weight, optimizer.unless_skipped(weight));
      by_labels.add(SumsByLabels::samples, optimizer.unless_skipped(rows));
      by_labels.add(SumsByLabels::offered_samples, rows);
    } else {
      assign(loss_sum, loss_sum + optimizer.unless_skipped(reshape(mean_loss, {}) * rows));
      if (options.precision == Precision::mixed_fp16)
        assign(skipped_samples, skipped_samples + (rows - optimizer.unless_skipped(rows)));
    }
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
    earlier[0] += parts_->loss_sum.item();
    earlier[1] = 0;
    parts_->loss_sum.copy_from(parts_->zero);
    parts_->by_labels.move_to_host(parts_->zero);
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
  Types types;
  for (const Tensor& input : step_inputs(batch)) types.push_back(input.type());
  return graph(types).flops();
}

double TrainingStep::loss_sum() const {
  const double by_rows = parts_->earlier_loss.data<double>()[0] + parts_->loss_sum.item();
  const SumsByLabels& sums = parts_->by_labels;
  const double count = sums.total(SumsByLabels::samples);
  return count > 0 ? by_rows + sums.total(SumsByLabels::loss) * (count / sums.total(SumsByLabels::weight))
                   : by_rows;
}

bool TrainingStep::has_loss() const {
  const SumsByLabels& sums = parts_->by_labels;
  return sums.total(SumsByLabels::samples) == 0 || sums.total(SumsByLabels::weight) != 0;
}

int64_t TrainingStep::skipped_samples() const {
  const SumsByLabels& sums = parts_->by_labels;
  return static_cast<int64_t>(parts_->skipped_samples.item() + sums.total(SumsByLabels::offered_samples) -
                              sums.total(SumsByLabels::samples));
}

void TrainingStep::reset_loss_sum() {
  parts_->loss_sum.copy_from(parts_->zero);
  parts_->skipped_samples.copy_from(parts_->zero);
  std::ranges::fill(parts_->earlier_loss.data<double>(), 0);
  for (const Tensor& sum : parts_->by_labels.recent) sum.copy_from(parts_->zero);
  std::ranges::fill(parts_->by_labels.earlier.data<double>(), 0);
}

TensorMap TrainingStep::state() const {
  TensorMap all = parts_->own_state();
  for (const auto& [name, tensor] : optimizer().state(model().state_dict()))
    all[std::string(optimizer_prefix) + name] = tensor;
  return all;
}

void TrainingStep::load_state(const TensorMap& saved) {
  const TensorMap own = parts_->own_state();
  // Earlier versions of the state lack these.
  TensorMap given = SumsByLabels().state();
  given["earlier_loss"] = Tensor::zeros({2}, DType::float64);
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
    // Version 1 holds masks as float32.
    const bool is_mask = tensor.dtype() == DType::boolean;
    const TensorType wide = is_mask ? TensorType{tensor.shape(), DType::float32} : widened(tensor.type());
    if (const TensorType& type = given.at(name).type(); type != tensor.type() && type != wide) {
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

EvaluationStep::EvaluationStep(std::shared_ptr<Device> device, Layer model, const LossFunction& loss_function,
                               const CompileOptions& options)
    : EvaluationStep(std::move(device), std::move(model), loss_function, options,
                     std::make_shared<std::optional<int64_t>>()) {}

EvaluationStep::EvaluationStep(std::shared_ptr<Device> device, Layer model, const LossFunction& loss_function,
                               const CompileOptions& options, const SharedLabel& ignored_label)
    : Step(
          std::move(device),
          [model = std::move(model), loss_function, ignored_label](const Tensors& inputs) {
            OwnLoss found;
            Tensors results{run_model(model, loss_function, batch_of(inputs), Mode::eval, found)};
            if (!found.value.defined()) return results;
            results.insert(results.end(), {found.value, weight_of_loss(found.value), found.classes});
            while (!results.back().defined()) results.pop_back();
            *ignored_label = found.ignored_label ? found.ignored_label : plumb::ignored_label();
            return results;
          },
          options),
      ignored_label_(ignored_label),
      has_own_loss_(!loss_function) {}

}  // namespace plumb
