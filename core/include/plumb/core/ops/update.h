#pragma once

#include <variant>

#include "plumb/core/op.h"

// The device's share of an optimiser. Whatever changes from step to step is an operand, never an attribute.

namespace plumb {

/// How the learning rate moves. After `warmup_steps`, over which it rises as (step + 1) / warmup_steps, the
/// chosen curve starts from its own step 0. The curves are PyTorch's StepLR, CosineAnnealingLR and OneCycleLR
/// (without cycling the momentum), and the last two hold their final value.
struct Schedule {
  enum Kind : uint8_t { constant, step, cosine, one_cycle };
  Kind kind = constant;
  int64_t warmup_steps = 0;
  /// cosine and one_cycle: the length of the run, warm-up included.
  int64_t total_steps = 0;
  /// step: every `step_size` steps the rate is multiplied by `gamma`.
  int64_t step_size = 0;
  double gamma = 0.1;
  /// cosine: the last rate, as a share of the first.
  double final_factor = 0;
  /// one_cycle, whose peak is the optimiser's rate.
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;

  /// Throws InputError for a field out of range.
  void validate() const;
  /// What the rate is multiplied by once `steps_taken` steps are done.
  double factor(int64_t steps_taken) const;
};

namespace ops {

/// (int64 steps, base_rate) -> the rate of the step that now begins. Adds one to `steps`. All are scalars.
struct BeginStep {
  Schedule schedule;

  static constexpr std::string_view name = "begin_step";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return input == 0; }
};

/// (gradients...) -> the scalar min(1, max_norm / (their joint L2 norm + 1e-6)), as in clip_grad_norm_.
struct ClipScale {
  double max_norm;

  static constexpr std::string_view name = "clip_scale";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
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

/// (steps, rate, optional scale, three optional slots, weight, gradient, weight, gradient, ...) -> ()
///
/// Updates every weight in one pass. `steps` counts this step too, and `scale` multiplies the gradients. A
/// slot is one flat tensor for all weights, in which each takes slot_size() values, in its own memory order.
struct Update {
  UpdateRule rule;

  enum Input : uint8_t { steps, rate, scale, first_slot, first_weight = first_slot + 3 };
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
};

}  // namespace ops
}  // namespace plumb
