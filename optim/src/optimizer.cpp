#include "plumb/optim/optimizer.h"

#include <fmt/format.h>
#include <unordered_set>

#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"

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
      throw InputError(fmt::format("parameter {} is listed twice", i));
    }
  }
}

}  // namespace

Optimizer::Optimizer(Tensors parameters, const OptimizerOptions& options, const UpdateOptions& update)
    : parameters_(std::move(parameters)),
      options_(update),
      update_{std::visit([](const auto& chosen) { return rule_of(chosen); }, options)},
      maximize_(std::visit([](const auto& chosen) { return chosen.maximize; }, options)),
      steps_(Tensor::zeros({}, DType::int64)) {
  validate(options);
  validate(update);
  check_parameters(parameters_);

  const DType dtype = parameters_[0].dtype();
  base_rate_ = Tensor::full({}, std::visit([](const auto& chosen) { return chosen.lr; }, options), dtype);
  int64_t slot_size = 0;
  for (const Tensor& parameter : parameters_) slot_size += ops::Update::slot_size(parameter.shape());
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (update_.uses_slot(slot)) slots_[slot] = Tensor::zeros({slot_size}, dtype);
  }
}

Tensors Optimizer::minimize(const Tensor& loss) const {
  Tensors found = gradients(loss, parameters_);
  apply(found);
  return found;
}

void Optimizer::apply(const Tensors& gradients) const {
  if (gradients.size() != parameters_.size()) {
    throw InputError(fmt::format("the optimiser needs a gradient for each of its {} parameters, but got {}",
                                 parameters_.size(), gradients.size()));
  }
  // Checked here because outside a trace the step count would have moved before the update refused them.
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (gradients[i].type() != parameters_[i].type()) {
      throw InputError(fmt::format("gradient {} is {}, but must be {} like its parameter", i,
                                   gradients[i].type().text(), parameters_[i].type().text()));
    }
  }

  const Tensor step_rate = apply_op(ops::BeginStep{options_.schedule}, {steps_, base_rate_})[0];
  Tensors inputs{steps_, step_rate, gradient_scale(gradients), slots_[0], slots_[1], slots_[2]};
  for (size_t i = 0; i < parameters_.size(); ++i) inputs.insert(inputs.end(), {parameters_[i], gradients[i]});
  apply_op(update_, inputs);
}

Tensor Optimizer::gradient_scale(const Tensors& gradients) const {
  if (!options_.clip_norm) return maximize_ ? constant(base_rate_.type(), -1) : Tensor();
  const Tensor scale = apply_op(ops::ClipScale{*options_.clip_norm}, gradients)[0];
  return maximize_ ? -scale : scale;
}

void Optimizer::set_rate(double lr) const {
  // Every optimiser takes the same range of rates.
  validate(SgdOptions{.lr = lr});
  base_rate_.copy_from(Tensor::full({}, lr, base_rate_.dtype()));
}

double Optimizer::rate() const { return base_rate_.item() * options_.schedule.factor(steps_taken()); }

int64_t Optimizer::steps_taken() const { return static_cast<int64_t>(steps_.item()); }

}  // namespace plumb
