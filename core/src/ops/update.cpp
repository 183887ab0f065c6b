#include "plumb/core/ops/update.h"

#include <algorithm>
#include <cmath>

#include "check.h"

namespace plumb::ops {
namespace {

/// One weight's view of an update.
struct Element {
  double step, rate, gradient;
  double& weight;
  std::array<double*, 3> slots;
};

void update(const AdamRule& rule, Element e) {
  if (rule.decoupled) e.weight *= 1 - e.rate * rule.weight_decay;
  if (!rule.decoupled && rule.weight_decay != 0) e.gradient += rule.weight_decay * e.weight;
  const double first = *e.slots[0] = rule.beta1 * *e.slots[0] + (1 - rule.beta1) * e.gradient;
  double second = *e.slots[1] = rule.beta2 * *e.slots[1] + (1 - rule.beta2) * e.gradient * e.gradient;
  if (rule.amsgrad) second = *e.slots[2] = std::max(second, *e.slots[2]);
  e.weight -= e.rate * first / (1 - std::pow(rule.beta1, e.step)) /
              (std::sqrt(second / (1 - std::pow(rule.beta2, e.step))) + rule.eps);
}

void update(const SgdRule& rule, Element e) {
  if (rule.weight_decay != 0) e.gradient += rule.weight_decay * e.weight;
  if (rule.momentum != 0) {
    double& velocity = *e.slots[0];
    velocity = e.step == 1 ? e.gradient : rule.momentum * velocity + (1 - rule.dampening) * e.gradient;
    e.gradient = rule.nesterov ? e.gradient + rule.momentum * velocity : velocity;
  }
  e.weight -= e.rate * e.gradient;
}

void update(const RmsPropRule& rule, Element e) {
  if (rule.weight_decay != 0) e.gradient += rule.weight_decay * e.weight;
  double spread = *e.slots[0] = rule.alpha * *e.slots[0] + (1 - rule.alpha) * e.gradient * e.gradient;
  if (rule.centered) {
    *e.slots[2] = rule.alpha * *e.slots[2] + (1 - rule.alpha) * e.gradient;
    spread -= *e.slots[2] * *e.slots[2];
  }
  double move = e.gradient / (std::sqrt(spread) + rule.eps);
  if (rule.momentum != 0) move = *e.slots[1] = rule.momentum * *e.slots[1] + move;
  e.weight -= e.rate * move;
}

}  // namespace

Types GradientNorm::infer(const Types& in) {
  require(!in.empty(), "it needs a gradient");
  for (const TensorType& gradient : in) {
    require(is_floating(gradient.dtype) && gradient.dtype == in[0].dtype,
            "the gradients must be of one floating type");
  }
  return {{{}, in[0].dtype}};
}

void GradientNorm::reference(Arrays& in, Arrays& out) {
  double squares = 0;
  for (const Array& gradient : in) {
    for (const double value : gradient.values) squares += value * value;
  }
  out[0].values[0] = std::sqrt(squares);
}

bool Update::uses_slot(int slot) const {
  if (const auto* adam = std::get_if<AdamRule>(&rule)) return slot < 2 || adam->amsgrad;
  if (const auto* sgd = std::get_if<SgdRule>(&rule)) return slot == 0 && sgd->momentum != 0;
  const auto& rmsprop = std::get<RmsPropRule>(rule);
  return slot == 0 || (slot == 1 ? rmsprop.momentum != 0 : rmsprop.centered);
}

Types Update::infer(const Types& in) const {
  require(in.size() > first_weight && (in.size() - first_weight) % 2 == 0, "each weight needs its gradient");
  const DType dtype = in[first_weight].dtype;
  require_floating(in[first_weight], "a weight");
  require_type(in[steps], {{}, DType::int64}, "the step count");
  require_type(in[rate], {{}, dtype}, "the rate");
  require_optional(in[scale], {{}, dtype}, "the scale");
  require_optional(in[skip], {{}, DType::int32}, "the skip flag");
  int64_t total = 0;
  for (size_t weight = first_weight; weight < in.size(); weight += 2) {
    require(in[weight].dtype == dtype, "the weights must be of one type");
    require_type(in[weight + 1], in[weight], "a weight's gradient");
    total += slot_size(in[weight].shape);
  }
  for (int slot = 0; slot < 3; ++slot) {
    require_type(in[first_slot + slot], uses_slot(slot) ? TensorType{{total}, dtype} : TensorType{},
                 "a slot");
  }
  return {};
}

void Update::reference(Arrays& in, Arrays& /*out*/) const {
  if (in[skip].present() && in[skip].values[0] != 0) return;
  int64_t first = 0;
  for (size_t weight = first_weight; weight < in.size(); weight += 2) {
    for (int64_t i = 0; i < in[weight].shape.count(); ++i) {
      Element element{
          in[steps].values[0], in[rate].values[0], in[weight + 1].values[i], in[weight].values[i], {}};
      if (in[scale].present()) element.gradient *= in[scale].values[0];
      for (int slot = 0; slot < 3; ++slot) {
        if (uses_slot(slot)) element.slots[slot] = &in[first_slot + slot](first + i);
      }
      std::visit([&](const auto& chosen) { update(chosen, element); }, rule);
    }
    first += slot_size(in[weight].shape);
  }
}

std::string BeginStep::attributes() const {
  // Naming every field, here and below, keeps a new one from being forgotten.
  const auto [curve, clip, ascends] = *this;
  const auto [kind, warmup, total, step_size, gamma, final_factor, pct_start, div, final_div] = curve;
  return fmt::format("{} {} {} {} {} {} {} {} {}, clip {}{}",
                     std::array{"constant", "step", "cosine", "one_cycle"}[kind], warmup, total, step_size,
                     gamma, final_factor, pct_start, div, final_div, clip, ascends ? ", maximize" : "");
}

InputRule BeginStep::input(int index, const Types& /*in*/) {
  if (index >= loss_scale) return {InputRule::as_stored, 4, 4};
  return index == steps ? InputRule::counter() : InputRule::positive(InputRule::as_stored);
}

std::string Update::attributes() const {
  if (const auto* adam = std::get_if<AdamRule>(&rule)) {
    const auto [beta1, beta2, eps, decay, decoupled, amsgrad] = *adam;
    return fmt::format("{}, betas {} {}, eps {}, decay {}{}", decoupled ? "adamw" : "adam", beta1, beta2, eps,
                       decay, amsgrad ? ", amsgrad" : "");
  }
  if (const auto* sgd = std::get_if<SgdRule>(&rule)) {
    const auto [momentum, dampening, decay, nesterov] = *sgd;
    return fmt::format("sgd, momentum {}, dampening {}, decay {}{}", momentum, dampening, decay,
                       nesterov ? ", nesterov" : "");
  }
  const auto [alpha, eps, decay, momentum, centered] = std::get<RmsPropRule>(rule);
  return fmt::format("rmsprop, alpha {}, eps {}, decay {}, momentum {}{}", alpha, eps, decay, momentum,
                     centered ? ", centered" : "");
}

InputRule Update::input(int index, const Types& /*in*/) {
  if (index == steps) return InputRule::counter();
  if (index == skip) return {InputRule::as_stored, 0, 0};
  return index < first_weight ? InputRule::positive(InputRule::as_stored) : InputRule{InputRule::as_stored};
}

}  // namespace plumb::ops
