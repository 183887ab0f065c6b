#pragma once

#include <variant>

#include "plumb/core/op.h"
#include "plumb/core/ops/schedule.h"

// The device's share of an optimiser. Whatever changes from step to step is an operand, never an attribute.

namespace plumb::ops {

/// (gradients...) -> their joint L2 norm, a scalar
struct GradientNorm {
  static constexpr std::string_view name = "gradient_norm";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::as_stored}; }
};

/// (the inputs below) -> Update's (rate, scale, skip) for the step that now begins
///
/// It adds one to the int64 `steps`. `norm`, that of the gradients as Update gets them, is needed to clip or
/// to scale the loss. The last three inputs are there only when the loss is scaled; then a norm that is not
/// finite skips the step, which leaves `steps` alone. `clean_steps` is 0 after a skipped step, and otherwise
/// goes round from 1 to loss_scaling::steps_to_grow. `skips` is int64 [2]: the steps skipped, and those of
/// them that already had the lowest scale. All else is a scalar.
struct BeginStep {
  Schedule schedule{};
  /// As in clip_grad_norm_, on the unscaled gradients. 0 clips nothing.
  double max_norm = 0;
  bool maximize = false;

  enum Input : uint8_t { steps, base_rate, norm, loss_scale, clean_steps, skips };

  static constexpr std::string_view name = "begin_step";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return input == steps || input >= loss_scale; }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in);
};

/// Slots: the two moments and, with amsgrad, the largest second moment.
struct AdamRule {
  double beta1, beta2, eps, weight_decay;
  /// AdamW: the decay shrinks the weight instead of joining the gradient.
  bool decoupled;
  bool amsgrad;
};
/// Slot 0, with momentum: its buffer.
struct SgdRule {
  double momentum, dampening, weight_decay;
  bool nesterov;
};
/// Slots: the mean square; with momentum, its buffer; when centered, the mean gradient.
struct RmsPropRule {
  double alpha, eps, weight_decay, momentum;
  bool centered;
};
using UpdateRule = std::variant<AdamRule, SgdRule, RmsPropRule>;

/// (steps, rate, optional scale, optional skip, three optional slots, weight, gradient, weight, gradient,
/// ...) -> ()
///
/// Updates every weight in one pass. `steps` counts this step too, and `scale` multiplies the gradients. A
/// slot is one flat tensor for all weights, in which each takes slot_size() values, in its own memory order.
/// If the int32 `skip` is not 0, nothing changes.
struct Update {
  UpdateRule rule;

  enum Input : uint8_t { steps, rate, scale, skip, first_slot, first_weight = first_slot + 3 };
  /// Padded so that each weight's share starts on a cache line. The padding is never written.
  static int64_t slot_size(const Shape& weight) { return round_up(weight.count(), 16); }
  bool uses_slot(int slot) const;

  static constexpr std::string_view name = "update";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) {
    return input >= first_slot && (input < first_weight || (input - first_weight) % 2 == 0);
  }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in);
};

}  // namespace plumb::ops
