#include "plumb/optim/optimizer.h"

#include <algorithm>
#include <fmt/format.h>
#include <unordered_set>

#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/elementwise.h"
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

/// Returns which of them it uses.
std::vector<bool> require_some_used(const Tensor& loss, const Tensors& parameters) {
  std::vector<bool> used = depends_on(loss, parameters);
  if (std::ranges::count(used, true) == 0)
    throw InputError("the loss depends on none of the optimiser's parameters; are they another model's?");
  return used;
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
  for (const ParameterGroup& group : parameters.list) {
    if (!(group.lr_scale >= 0 && std::isfinite(group.lr_scale)))
      throw InputError(fmt::format("lr_scale must be finite and 0 or more, not {}", group.lr_scale));
    const size_t begin = parameters_.size();
    parameters_.insert(parameters_.end(), group.parameters.begin(), group.parameters.end());
    const ops::Update rule = update_for(options, group.weight_decay);
    if (parameters_.size() > begin) groups_.push_back({begin, parameters_.size(), group.lr_scale, rule});
  }
  check_parameters(parameters_);

  const DType dtype = widened(parameters_[0].type()).dtype;
  loss_scale_ = Tensor::full({}, loss_scaling::initial, dtype);
  clean_steps_ = Tensor::zeros({}, dtype);
  base_rate_ = Tensor::full({}, std::visit([](const auto& chosen) { return chosen.lr; }, options), dtype);
  for (Group& group : groups_) {
    int64_t slot_size = 0;
    for (size_t i = group.begin; i < group.end; ++i)
      slot_size += ops::Update::slot_size(parameters_[i].shape());
    for (int slot = 0; slot < std::ssize(group.slots); ++slot) {
      if (group.update.uses_slot(slot)) group.slots[slot] = Tensor::zeros({slot_size}, dtype);
    }
  }
}

Tensors Optimizer::minimize(const TensorArg& loss, const std::function<Tensors(Tensors)>& combine) const {
  const std::vector<bool> used = require_some_used(loss, parameters_);
  for (const Group& group : groups_) {
    // PyTorch would pass such a parameter over, and here its gradient is zero.
    const bool decays =
        std::visit([](const auto& rule) { return rule.weight_decay != 0; }, group.update.rule);
    for (size_t i = group.begin; decays && i < group.end; ++i) {
      if (used[i]) continue;
      throw InputError(fmt::format(
          "the loss does not depend on parameter {}, of {}, which weight decay would still shrink; freeze it",
          i, parameters_[i].shape().text()));
    }
  }
  const bool scaled = scales_loss();
  Tensors found = gradients(loss, parameters_, scaled ? loss_scale_ : Tensor());
  if (combine) found = combine(std::move(found));
  Tensors unscaled = found;
  if (scaled) {
    // In float16 they would underflow. If nothing reads them, this is pruned.
    unscaled = apply_op(ops::Cast{DType::float32}, found);
    for (Tensor& gradient : unscaled) gradient = gradient / loss_scale_;
  }
  update(found, scaled);
  return unscaled;
}

void Optimizer::accumulate(const TensorArg& loss) const {
  check_storage(parameters_, traced_precision());
  require_some_used(loss, parameters_);
  const bool scaled = scales_loss();
  const Tensors found = gradients(loss, parameters_, scaled ? loss_scale_ : Tensor());
  Tensors& sums = accumulated_->sums;
  if (sums.empty()) {
    for (const Tensor& parameter : parameters_)
      sums.push_back(Tensor::zeros(parameter.shape(), base_rate_.dtype()));
    accumulated_->scaled = scaled;
  }
  if (accumulated_->scaled != scaled)
    throw InputError("gradients from mixed-fp16 cannot be accumulated with those from another precision");
  for (size_t i = 0; i < sums.size(); ++i) assign(sums[i], sums[i] + found[i]);
}

void Optimizer::step(const CallSite& /*site*/) const {
  if (accumulated_->sums.empty()) throw InputError("step() has no gradients: call accumulate() first");
  update(accumulated_->sums, accumulated_->scaled);
  for (const Tensor& total : accumulated_->sums) assign(total, constant(total.type(), 0));
}

void Optimizer::apply(const Tensors& gradients, const CallSite& /*site*/) const {
  if (gradients.size() != parameters_.size()) {
    throw InputError(fmt::format("the optimiser needs a gradient for each of its {} parameters, but got {}",
                                 parameters_.size(), gradients.size()));
  }
  // Checked here because outside a trace the step count would have moved before the update refused them.
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (widened(gradients[i].type()) != widened(parameters_[i].type())) {
      throw InputError(fmt::format("gradient {} is {}, but must be {} like its parameter", i,
                                   gradients[i].type().text(), parameters_[i].type().text()));
    }
  }
  update(gradients, /*scaled=*/false);
}

void Optimizer::update(const Tensors& gradients, bool scaled) const {
  check_storage(parameters_, traced_precision());
  const Tensor norm = scaled || begin_.max_norm > 0 ? apply_op(ops::GradientNorm{}, gradients)[0] : Tensor();
  const auto if_scaled = [&](const Tensor& state) { return scaled ? state : Tensor(); };
  const Tensors scalars = apply_op(
      begin_, {steps_, base_rate_, norm, if_scaled(loss_scale_), if_scaled(clean_steps_), if_scaled(skips_)});
  for (const Group& group : groups_) {
    const Tensor rate = group.lr_scale == 1 ? scalars[0] : scalars[0] * group.lr_scale;
    Tensors inputs{steps_, rate, scalars[1], if_scaled(scalars[2])};
    inputs.insert(inputs.end(), group.slots.begin(), group.slots.end());
    for (size_t i = group.begin; i < group.end; ++i)
      inputs.insert(inputs.end(), {parameters_[i], gradients[i]});
    apply_op(group.update, inputs);
  }
}

Tensor Optimizer::unless_skipped(const Tensor& value) const {
  // A gate, since multiplying by 0 would let NaN through.
  return scales_loss() ? apply_op(ops::Binary{ops::Binary::relu_grad}, {value, clean_steps_})[0] : value;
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

TensorMap Optimizer::state() const {
  TensorMap state{{"steps", steps_},
                  {"base_rate", base_rate_},
                  {"loss_scale", loss_scale_},
                  {"clean_steps", clean_steps_},
                  {"skips", skips_}};
  for (size_t group = 0; group < groups_.size(); ++group) {
    for (size_t slot = 0; slot < groups_[group].slots.size(); ++slot) {
      const Tensor& values = groups_[group].slots[slot];
      if (values.defined()) state[fmt::format("group{}.slot{}", group, slot)] = values;
    }
  }
  return state;
}

}  // namespace plumb
