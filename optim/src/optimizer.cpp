#include "plumb/optim/optimizer.h"

#include <algorithm>
#include <fmt/format.h>
#include <unordered_set>

#include "cohorts.h"
#include "parameter_notes.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/plan.h"

namespace plumb {
namespace {

template <class AdamOrAdamW>
ops::UpdateRule rule_of(const AdamOrAdamW& adam) {
  return ops::AdamRule{.beta1 = adam.betas[0],
                       .beta2 = adam.betas[1],
                       .eps = adam.eps,
                       .weight_decay = adam.weight_decay,
                       .decoupled = std::is_same_v<AdamOrAdamW, AdamWOptions>,
                       .amsgrad = adam.amsgrad};
}

ops::UpdateRule rule_of(const SgdOptions& sgd) {
  return ops::SgdRule{.momentum = sgd.momentum,
                      .dampening = sgd.dampening,
                      .weight_decay = sgd.weight_decay,
                      .nesterov = sgd.nesterov};
}

ops::UpdateRule rule_of(const RmsPropOptions& rmsprop) {
  return ops::RmsPropRule{.alpha = rmsprop.alpha,
                          .eps = rmsprop.eps,
                          .weight_decay = rmsprop.weight_decay,
                          .momentum = rmsprop.momentum,
                          .centered = rmsprop.centered};
}

ops::Update update_for(OptimizerOptions options, std::optional<double> weight_decay) {
  std::visit([&](auto& chosen) { chosen.weight_decay = weight_decay.value_or(chosen.weight_decay); },
             options);
  validate(options);
  return {std::visit([](const auto& chosen) { return rule_of(chosen); }, options)};
}

void check_parameters(const Tensors& parameters) {
  if (parameters.empty()) throw InputError("there is nothing to train: the model has no parameters");
  std::unordered_set<const Storage*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& parameter = parameters[i];
    if (!parameter.storage() || !is_floating(parameter.dtype()) ||
        parameter.dtype() != parameters[0].dtype()) {
      throw InputError(
          fmt::format("parameter {} must be a real tensor of the same floating-point type as the others", i));
    }
    if (!seen.insert(parameter.storage().get()).second) {
      throw InputError(fmt::format("parameter {} is listed twice; each may be in one group only", i));
    }
  }
}

bool scales_loss() { return traced_precision() == Precision::mixed_fp16; }

/// Otherwise a step would quietly train in another precision than the one it was asked for.
void check_storage(const Tensors& parameters, Precision precision) {
  for (const Tensor& parameter : parameters) {
    if (!is_half(activation_type(precision)) || parameter.dtype() == weight_type(precision)) continue;
    throw InputError(
        fmt::format("{} trains weights that are stored as {}, not {}; see Module::store_parameters_as()",
                    name_of(precision), name_of(weight_type(precision)), name_of(parameter.dtype())));
  }
}

void require_a_gradient(const Tensors& gradients) {
  if (std::ranges::none_of(gradients, &Tensor::defined))
    throw InputError("the loss depends on none of the optimiser's parameters; are they another model's?");
}

/// Adds one to `steps`, unless there is a `guard` and it is not finite. Returns Update's `skip`.
Tensor count_step(const Tensor& steps, const Tensor& rate, const Tensor& guard) {
  if (!guard.defined()) {
    apply_op(ops::BeginStep{}, {steps, rate, {}, {}, {}, {}});
    return {};
  }
  // BeginStep does just that for a scaled loss, whose scale and counts are thrown away here.
  return apply_op(ops::BeginStep{}, {steps, rate, guard, Tensor::full({}, 1, rate.dtype()),
                                     Tensor::zeros({}, rate.dtype()), Tensor::zeros({2}, DType::int64)})[2];
}

}  // namespace

Optimizer::Optimizer(const ParameterGroups& parameters, const OptimizerOptions& options,
                     const UpdateOptions& update, const CallSite& /*site*/)
    : begin_{update.schedule, update.clip_norm.value_or(0),
             std::visit([](const auto& chosen) { return chosen.maximize; }, options)},
      steps_(Tensor::zeros({}, DType::int64)),
      skips_(Tensor::zeros({2}, DType::int64)) {
  validate(options);
  validate(update);
  std::vector<Cohort> groups;
  for (const ParameterGroup& group : parameters.list) {
    if (!(group.lr_scale >= 0 && std::isfinite(group.lr_scale)))
      throw InputError(fmt::format("lr_scale must be finite and 0 or more, not {}", group.lr_scale));
    Cohort cohort{.group = std::ssize(groups),
                  .lr_scale = group.lr_scale,
                  .update = update_for(options, group.weight_decay)};
    for (const Tensor& parameter : group.parameters) {
      cohort.add(parameters_.size(), parameter.shape());
      parameters_.push_back(parameter);
    }
    if (!cohort.members.empty()) groups.push_back(std::move(cohort));
  }
  check_parameters(parameters_);

  const DType dtype = widened(parameters_[0].type()).dtype;
  loss_scale_ = Tensor::full({}, loss_scaling::initial, dtype);
  clean_steps_ = Tensor::zeros({}, dtype);
  base_rate_ = Tensor::full({}, std::visit([](const auto& chosen) { return chosen.lr; }, options), dtype);
  for (Cohort& group : groups) group.make_slots(dtype);
  cohorts_ = std::make_shared<Cohorts>(std::move(groups));
  notes_ = std::make_shared<ParameterNotes>(parameters_);
}

Tensors Optimizer::minimize(const TensorArg& loss, const std::function<Tensors(Tensors)>& combine) const {
  const bool scaled = scales_loss();
  Tensors used = gradients_if_used(loss, parameters_, scaled ? loss_scale_ : Tensor());
  require_a_gradient(used);
  Tensors found = used;
  reached_->clear();
  for (size_t i = 0; i < found.size(); ++i) {
    reached_->push_back(found[i].defined());
    if (!found[i].defined()) found[i] = constant(widened(parameters_[i].type()), 0);
  }
  if (combine) found = combine(std::move(found));
  for (size_t i = 0; i < used.size(); ++i) {
    if (used[i].defined()) used[i] = found.at(i);
  }
  if (scaled) {
    // In float16 they would underflow. If nothing reads them, this is pruned.
    found = apply_op(ops::Cast{DType::float32}, found);
    for (Tensor& gradient : found) gradient = gradient / loss_scale_;
  }
  update(used, scaled, Source::given);
  return found;
}

const Tensors& Optimizer::sums() const {
  Tensors& sums = accumulated_->sums;
  while (sums.size() < parameters_.size())
    sums.push_back(Tensor::zeros(parameters_[sums.size()].shape(), base_rate_.dtype()));
  return sums;
}

void Optimizer::accumulate(const TensorArg& loss) const {
  check_storage(parameters_, traced_precision());
  const bool scaled = scales_loss();
  const Tensors found = gradients_if_used(loss, parameters_, scaled ? loss_scale_ : Tensor());
  require_a_gradient(found);
  finish_restoring();
  if (accumulated_->scaled.value_or(scaled) != scaled)
    throw InputError("gradients from mixed-fp16 cannot be accumulated with those from another precision");
  accumulated_->scaled = scaled;
  cohorts_->separate_idle(found, steps_);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].defined()) assign(sums()[i], sums()[i] + found[i]);
  }
  for (const Cohort& cohort : cohorts_->list()) {
    if (found[cohort.members[0].index].defined())
      assign(cohort.is_pending, constant(cohort.is_pending.type(), 1));
  }
}

void Optimizer::step(const CallSite& /*site*/) const {
  follow_notes();
  const std::optional<bool> scaled = accumulated_->scaled;
  if (!scaled) throw InputError("step() has no gradients: call accumulate() first");
  update(sums(), *scaled, Source::accumulated);
  zero_grad();
}

void Optimizer::zero_grad(const CallSite& /*site*/) const {
  follow_notes();
  for (const Tensor& total : sums()) assign(total, constant(total.type(), 0));
  for (const Cohort& cohort : cohorts_->list())
    assign(cohort.is_pending, constant(cohort.is_pending.type(), 0));
}

void Optimizer::apply(const Tensors& gradients, const CallSite& /*site*/) const {
  if (gradients.size() != parameters_.size()) {
    throw InputError(fmt::format("the optimiser needs a gradient for each of its {} parameters, but got {}",
                                 parameters_.size(), gradients.size()));
  }
  // Checked here because outside a trace the step count would have moved before the update refused them.
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (gradients[i].defined() && widened(gradients[i].type()) != widened(parameters_[i].type())) {
      throw InputError(fmt::format("gradient {} is {}, but must be {} like its parameter", i,
                                   gradients[i].type().text(), parameters_[i].type().text()));
    }
  }
  require_a_gradient(gradients);
  update(gradients, /*scaled=*/false, Source::given);
}

void Optimizer::update(const Tensors& gradients, bool scaled, Source source) const {
  check_storage(parameters_, traced_precision());
  finish_restoring();
  cohorts_->separate_idle(gradients, steps_);
  Tensors used = gradients;
  std::erase_if(used, [](const Tensor& gradient) { return !gradient.defined(); });
  const Tensor norm = scaled || begin_.max_norm > 0 ? apply_op(ops::GradientNorm{}, used)[0] : Tensor();
  const auto if_scaled = [&](const Tensor& state) { return scaled ? state : Tensor(); };

  // Only a replay knows what has been accumulated. With nothing the step does not count, so it begins on a
  // copy.
  const bool is_accumulated = source == Source::accumulated;
  const Tensor steps = is_accumulated ? Tensor::zeros({}, DType::int64) : steps_;
  assign(steps, steps_);
  const Tensors begun = apply_op(
      begin_, {steps, base_rate_, norm, if_scaled(loss_scale_), if_scaled(clean_steps_), if_scaled(skips_)});
  const auto guard = [&](const Tensor& pending) {
    return is_accumulated ? (scaled ? norm + 1 / pending : 1 / pending) : if_scaled(norm);
  };
  Tensor skip = if_scaled(begun[2]);
  if (is_accumulated) {
    Tensor pending;
    for (const Cohort& cohort : cohorts_->list())
      pending = pending.defined() ? pending + cohort.is_pending : cohort.is_pending;
    skip = count_step(steps_, base_rate_, guard(pending));
  }

  for (const Cohort& cohort : cohorts_->list()) {
    if (!gradients[cohort.members[0].index].defined()) continue;
    const Tensor rate = cohort.lr_scale == 1 ? begun[0] : begun[0] * cohort.lr_scale;
    Tensors inputs{steps_, rate, begun[1], skip};
    if (cohort.steps.defined()) {
      inputs[ops::Update::steps] = cohort.steps;
      inputs[ops::Update::skip] = count_step(cohort.steps, base_rate_, guard(cohort.is_pending));
    }
    inputs.insert(inputs.end(), cohort.slots.begin(), cohort.slots.end());
    for (const Cohort::Member& member : cohort.members)
      inputs.insert(inputs.end(), {parameters_[member.index], gradients[member.index]});
    apply_op(cohort.update, inputs);
  }
}

Tensor Optimizer::unless_skipped(const Tensor& value) const {
  // In one kernel, 0 unless the step was clean. Multiplying by 0 would let NaN through.
  return scales_loss() ? elementwise("relu_grad", {value, clean_steps_}) : value;
}

void Optimizer::set_rate(double lr) const {
  // Every optimiser takes the same range of rates.
  validate(SgdOptions{.lr = lr});
  base_rate_.copy_from(Tensor::full({}, lr, base_rate_.dtype()));
}

double Optimizer::rate() const { return base_rate_.item() * begin_.schedule.factor(steps_taken()); }

int64_t Optimizer::steps_taken() const { return static_cast<int64_t>(steps_.item()); }

LossScale Optimizer::loss_scale() const {
  std::array<int64_t, 2> skips{};
  skips_.storage()->copy_to(skips.data(), *host_memory());
  return {.scale = loss_scale_.item(), .skipped_steps = skips[0], .exhausted = skips[1] > 0};
}

}  // namespace plumb
