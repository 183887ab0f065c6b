#include "plumb/optim/optimizer.h"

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

}  // namespace

Optimizer::Optimizer(Tensors parameters, const OptimizerOptions& options, const UpdateOptions& update)
    : parameters_(std::move(parameters)),
      begin_{update.schedule, update.clip_norm.value_or(0),
             std::visit([](const auto& chosen) { return chosen.maximize; }, options)},
      update_{std::visit([](const auto& chosen) { return rule_of(chosen); }, options)},
      steps_(Tensor::zeros({}, DType::int64)),
      skips_(Tensor::zeros({2}, DType::int64)) {
  validate(options);
  validate(update);
  check_parameters(parameters_);

  const DType dtype = widened(parameters_[0].type()).dtype;
  loss_scale_ = Tensor::full({}, loss_scaling::initial, dtype);
  clean_steps_ = Tensor::zeros({}, dtype);
  base_rate_ = Tensor::full({}, std::visit([](const auto& chosen) { return chosen.lr; }, options), dtype);
  int64_t slot_size = 0;
  for (const Tensor& parameter : parameters_) slot_size += ops::Update::slot_size(parameter.shape());
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (update_.uses_slot(slot)) slots_[slot] = Tensor::zeros({slot_size}, dtype);
  }
}

Tensors Optimizer::minimize(const Tensor& loss) const {
  const bool scaled = scales_loss();
  Tensors found = gradients(loss, parameters_, scaled ? loss_scale_ : Tensor());
  Tensors unscaled = found;
  if (scaled) {
    // In float16 they would underflow. If nothing reads them, this is pruned.
    unscaled = apply_op(ops::Cast{DType::float32}, found);
    for (Tensor& gradient : unscaled) gradient = gradient / loss_scale_;
  }
  update(found, scaled);
  return unscaled;
}

void Optimizer::apply(const Tensors& gradients) const {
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
  Tensors inputs{steps_, scalars[0], scalars[1], if_scaled(scalars[2]), slots_[0], slots_[1], slots_[2]};
  for (size_t i = 0; i < parameters_.size(); ++i) inputs.insert(inputs.end(), {parameters_[i], gradients[i]});
  apply_op(update_, inputs);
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

}  // namespace plumb
