#include <fmt/core.h>

#include "plumb/core/ops/cast.h"
#include "plumb/core/ops/update.h"
#include "verify/cases.h"
#include "verify/values.h"

namespace plumb::verify {
namespace {

using ops::BeginStep;
using ops::Update;

Input step_count(int64_t steps) { return given(integers({}, {steps})); }
Input scalar(float value) { return given(floats({}, {value})); }
Input stored_as(DType dtype, const Input& input) {
  return {[=](Random& random) { return input.make(random).to(dtype); }, input.role};
}

/// More small tensors than one launch on a GPU has room for.
std::vector<Shape> many_shapes() {
  std::vector<Shape> shapes(150);
  for (int64_t index = 0; index < std::ssize(shapes); ++index) shapes[index] = {index % 9 + 1};
  return shapes;
}

struct UpdateCase {
  int64_t steps = 7;
  std::vector<Shape> shapes{{}, {3}, {16}, {5, 3, 3, 3}, {20011}, {33}};
  DType weights = DType::float32;
  DType gradients = DType::float32;
  bool skipped = false;
  /// Whether the step makes the gradients, the last one first.
  bool makes_gradients = false;
};

/// The rate, decay and eps are all large, so that a slip in any of them shows in the weights.
void add_update(Cases& cases, const std::string& name, const ops::UpdateRule& rule, const UpdateCase& row) {
  const Update op{rule};
  const int64_t steps = row.steps;
  const Input skip = given(Tensor::full({}, row.skipped ? 1 : 0, DType::int32));
  std::vector<Input> inputs{step_count(steps),
                            scalar(0.25),
                            steps > 1 ? scalar(0.75) : absent(),
                            steps > 1 ? skip : absent(),
                            absent(),
                            absent(),
                            absent()};
  int64_t slot_size = 0;
  for (const Shape& shape : row.shapes) {
    inputs.insert(inputs.end(), {stored_as(row.weights, normal(shape)).as(Input::state),
                                 stored_as(row.gradients, normal(shape)).as(Input::fixed)});
    slot_size += Update::slot_size(shape);
  }
  const bool is_adam = std::holds_alternative<ops::AdamRule>(rule);
  for (int slot = 0; slot < 3; ++slot) {
    if (!op.uses_slot(slot)) continue;
    const bool holds_squares = is_adam ? slot > 0 : slot == 0;
    inputs[Update::first_slot + slot] =
        (holds_squares ? uniform({slot_size}, 0.5, 2) : uniform({slot_size}, -0.5, 0.5)).as(Input::state);
  }
  cases.add_with_results(fmt::format("{}_step_{}", name, steps), inputs, [=](Tensors in) {
    for (size_t last = in.size() - 1; row.makes_gradients && last > Update::first_weight; last -= 2)
      in[last] = -in[last];
    return apply_op(op, in);
  });
}

void add_rules(Cases& cases) {
  for (const int64_t steps : {1, 7}) {
    const auto add = [&](const std::string& name, const ops::UpdateRule& rule) {
      add_update(cases, name, rule, {.steps = steps});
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

void add_operand_kinds(Cases& cases) {
  const ops::AdamRule adam{0.8, 0.9, 0.1, 0.2, true, false};
  add_update(cases, "adam_skipped", adam, {.skipped = true});
  add_update(cases, "adam_on_few_weights", adam, {.shapes = {{3}, {301}}});
  add_update(cases, "adam_on_many_weights", adam, {.shapes = many_shapes()});
  add_update(cases, "adam_as_gradients_are_made", adam,
             {.shapes = {{3}, {33001}, {5}, {33003}}, .makes_gradients = true});
  for (const DType half : {DType::float16, DType::bfloat16}) {
    add_update(cases, fmt::format("adam_with_{}_gradients", name_of(half)), adam, {.gradients = half});
    add_update(cases, fmt::format("adam_on_{}_weights", name_of(half)), adam, {.weights = half});
  }
}

/// Of the three types in turn.
std::vector<Input> mixed_tensors(const std::vector<Shape>& shapes) {
  constexpr std::array types{DType::float16, DType::float32, DType::bfloat16};
  std::vector<Input> tensors;
  tensors.reserve(shapes.size());
  for (const Shape& shape : shapes)
    tensors.push_back(stored_as(types[tensors.size() % types.size()], normal(shape)).as(Input::fixed));
  return tensors;
}

void add_norms_and_casts(Cases& cases) {
  const std::vector<Input> few = mixed_tensors({{7, 5}, {40013}, {2, 3, 3, 3}, {4101}, {}});
  const auto norm = [](const Tensors& in) { return apply_op(ops::GradientNorm{}, in); };
  cases.add_with_results("gradient_norm", few, norm);
  cases.add_with_results("gradient_norm_of_many", mixed_tensors(many_shapes()), norm);
  cases.add_with_results("gradient_norm_zero", {scalar(0)}, norm);
  cases.add_with_results("gradient_norm_infinity", {scalar(1), scalar(infinity)}, norm);
  cases.add_with_results("gradient_norm_nan", {scalar(1), scalar(not_a_number)}, norm);

  const Input edges = given(floats({7}, {65519, 65520, 1e-7F, -1e-8F, 257, -infinity, not_a_number}));
  for (const DType to : {DType::float16, DType::bfloat16}) {
    const auto cast = [=](const Tensors& in) { return apply_op(ops::Cast{to}, in); };
    cases.add_with_results(fmt::format("cast_to_{}", name_of(to)), few, cast);
    cases.add_with_results(fmt::format("cast_many_to_{}", name_of(to)), mixed_tensors(many_shapes()), cast);
    cases.add_with_results(fmt::format("cast_edges_to_{}", name_of(to)), {edges}, cast);
  }
}

void add_step_beginnings(Cases& cases) {
  const auto add = [&](const std::string& name, const BeginStep& op, const std::vector<Input>& from_norm_on) {
    std::vector<Input> inputs{step_count(11).as(Input::state), scalar(0.5)};
    inputs.insert(inputs.end(), from_norm_on.begin(), from_norm_on.end());
    inputs.resize(BeginStep::skips + 1, absent());
    cases.add_with_results("begin_step_" + name, inputs, [=](const Tensors& in) { return apply_op(op, in); });
  };
  add("cosine", {{.kind = Schedule::cosine, .warmup_steps = 3, .total_steps = 20}}, {});
  add("one_cycle", {{.kind = Schedule::one_cycle, .total_steps = 20}}, {});
  add("stepwise", {{.kind = Schedule::step, .step_size = 4, .gamma = 0.5}}, {});
  add("maximizing", {.maximize = true}, {});
  add("clipping", {.max_norm = 5, .maximize = true}, {scalar(20)});
  add("below_the_norm", {.max_norm = 5}, {scalar(0)});
  add("clipping_infinity", {.max_norm = 5}, {scalar(infinity)});
  add("clipping_nan", {.max_norm = 5}, {scalar(not_a_number)});

  const auto add_scaled = [&](const std::string& name, float norm, float loss_scale, float clean_steps) {
    add(name, {.max_norm = 5},
        {scalar(norm), scalar(loss_scale).as(Input::state), scalar(clean_steps).as(Input::state),
         given(integers({2}, {3, 0})).as(Input::state)});
  };
  add_scaled("unscaling", 16, 4, 0);
  add_scaled("unscaling_and_clipping", 40, 4, 5);
  add_scaled("growing", 16, 4, loss_scaling::steps_to_grow - 1);
  add_scaled("having_grown", 16, 4, loss_scaling::steps_to_grow);
  add_scaled("at_the_highest_scale", 16, loss_scaling::highest, loss_scaling::steps_to_grow - 1);
  add_scaled("overflowing", infinity, 4, 5);
  add_scaled("overflowing_at_the_lowest_scale", not_a_number, loss_scaling::lowest, 0);
}

/// What a GPU makes few launches of.
void add_scalar_work(Cases& cases) {
  // More counters than one launch has room for.
  std::vector<Input> inputs{scalar(3), scalar(0.5).as(Input::state), scalar(7).as(Input::state)};
  for (int64_t count = 0; count < 100; ++count) inputs.push_back(step_count(count).as(Input::state));
  cases.add_with_results("counters_and_totals", inputs, [](const Tensors& in) {
    assign(in[1], in[1] + in[0] * 64);
    assign(in[1], in[1] + in[0]);
    assign(in[2], in[2] + 0.25);
    for (size_t index = 3; index < in.size(); ++index) assign(in[index], in[index] + 2);
    return Tensors{};
  });

  for (const bool skipped : {false, true}) {
    cases.add_with_results(
        skipped ? "product_and_skipped_update" : "product_and_update",
        {normal({3, 7}).as(Input::fixed), weights({5, 7}).as(Input::state), normal({5, 7}).as(Input::fixed),
         normal({5}).as(Input::state), normal({5}).as(Input::fixed), step_count(2), scalar(0.25),
         given(Tensor::full({}, skipped ? 1 : 0, DType::int32))},
        [](const Tensors& in) {
          const Tensor y = linear(in[0], in[1]);
          apply_op(Update{ops::SgdRule{}}, {in[5], in[6], {}, in[7], {}, {}, {}, in[3], in[4], in[1], in[2]});
          return Tensors{y};
        });
  }
}

}  // namespace

void add_update_cases(Cases& cases) {
  add_scalar_work(cases);
  add_rules(cases);
  add_operand_kinds(cases);
  add_norms_and_casts(cases);
  add_step_beginnings(cases);
}

}  // namespace plumb::verify
