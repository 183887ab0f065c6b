#include <fmt/core.h>

#include "plumb/core/ops/update.h"
#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

using ops::Update;

Input step_count(int64_t steps) { return given(integers({}, {steps})); }
Input scalar(float value) { return given(floats({}, {value})); }

/// The rate, decay and eps are all large, so that a slip in any of them shows in the weights.
void add_update(Cases& cases, const std::string& name, const ops::UpdateRule& rule, int64_t steps) {
  const Update op{rule};
  std::vector<Input> inputs{step_count(steps), scalar(0.25), steps > 1 ? scalar(0.75) : absent(),
                            absent(),          absent(),     absent()};
  int64_t slot_size = 0;
  for (const Shape& shape : std::vector<Shape>{{}, {3}, {16}, {5, 3, 3, 3}, {20011}, {33}}) {
    inputs.insert(inputs.end(), {normal(shape).as(Input::state), normal(shape).as(Input::fixed)});
    slot_size += Update::slot_size(shape);
  }
  const bool is_adam = std::holds_alternative<ops::AdamRule>(rule);
  for (int slot = 0; slot < 3; ++slot) {
    if (!op.uses_slot(slot)) continue;
    const bool holds_squares = is_adam ? slot > 0 : slot == 0;
    inputs[Update::first_slot + slot] =
        (holds_squares ? uniform({slot_size}, 0.5, 2) : uniform({slot_size}, -0.5, 0.5)).as(Input::state);
  }
  cases.add_with_results(fmt::format("{}_step_{}", name, steps), inputs,
                         [=](const Tensors& in) { return apply_op(op, in); });
}

void add_rules(Cases& cases) {
  for (const int64_t steps : {1, 7}) {
    const auto add = [&](const std::string& name, const ops::UpdateRule& rule) {
      add_update(cases, name, rule, steps);
    };
    add("adam", ops::AdamRule{0.9, 0.999, 1e-8, 0, false, false});
    add("adam_with_decay", ops::AdamRule{0.8, 0.9, 0.1, 0.2, false, false});
    add("adamw", ops::AdamRule{0.8, 0.9, 0.1, 0.2, true, false});
    add("amsgrad", ops::AdamRule{0.8, 0.9, 0.1, 0.2, true, true});
    add("sgd", ops::SgdRule{0, 0, 0, false});
    add("sgd_with_momentum", ops::SgdRule{0.9, 0.3, 0.2, false});
    add("sgd_nesterov", ops::SgdRule{0.9, 0, 0.2, true});
    add("rmsprop", ops::RmsPropRule{0.99, 1e-8, 0, 0, false});
    add("rmsprop_with_momentum", ops::RmsPropRule{0.9, 0.1, 0.2, 0.7, false});
    add("rmsprop_centered", ops::RmsPropRule{0.9, 0.1, 0, 0, true});
    add("rmsprop_centered_with_momentum", ops::RmsPropRule{0.9, 0.1, 0.2, 0.7, true});
  }
}

void add_clipping(Cases& cases) {
  const auto clip = [](double max_norm) {
    return [=](const Tensors& in) { return apply_op(ops::ClipScale{max_norm}, in); };
  };
  std::vector<Input> gradients;
  for (const Shape& shape : std::vector<Shape>{{}, {7, 5}, {40013}, {2, 3, 3, 3}})
    gradients.push_back(normal(shape).as(Input::fixed));
  cases.add_with_results("clip_above_the_norm", gradients, clip(5));
  cases.add_with_results("clip_below_the_norm", gradients, clip(1000));
  cases.add_with_results("clip_zero", {scalar(0)}, clip(1));
  cases.add_with_results("clip_infinity", {scalar(1), scalar(infinity)}, clip(1));
  cases.add_with_results("clip_nan", {scalar(1), scalar(not_a_number)}, clip(1));
}

}  // namespace

void add_update_cases(Cases& cases) {
  add_rules(cases);
  add_clipping(cases);
  cases.add_with_results("begin_step", {step_count(11).as(Input::state), scalar(0.5)}, [](const Tensors& in) {
    return apply_op(ops::BeginStep{{.kind = Schedule::cosine, .warmup_steps = 3, .total_steps = 20}}, in);
  });
}

}  // namespace plumb::verify
