#pragma once

#include "plumb/core/ops/update.h"

namespace plumb::test {

constexpr ops::AdamRule plain_adam{
    .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8, .weight_decay = 0, .decoupled = false, .amsgrad = false};
constexpr ops::SgdRule plain_sgd{.momentum = 0, .dampening = 0, .weight_decay = 0, .nesterov = false};

/// The least that it takes to drive BeginStep and Update on one weight.
struct BareOptimizer {
  BareOptimizer(const Tensor& target, const ops::UpdateRule& rule, double base_rate,
                const Schedule& curve = {})
      : weight(target), update{rule}, schedule(curve), rate(Tensor::full({}, base_rate)) {
    for (int slot = 0; slot < 3; ++slot) {
      slots.push_back(update.uses_slot(slot) ? Tensor::zeros({ops::Update::slot_size(weight.shape())})
                                             : Tensor());
    }
  }

  /// Returns the rate that it used.
  Tensor step(const Tensor& gradient) const {
    Tensor now = apply_op(ops::BeginStep{schedule}, {steps, rate, {}, {}, {}, {}})[0];
    apply_op(update, {steps, now, {}, {}, slots[0], slots[1], slots[2], weight, gradient});
    return now;
  }

  Tensor weight;
  ops::Update update;
  Schedule schedule;
  Tensor rate;
  Tensor steps = Tensor::zeros({}, DType::int64);
  Tensors slots;
};

}  // namespace plumb::test
