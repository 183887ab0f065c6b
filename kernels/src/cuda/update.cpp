#include "plumb/core/ops/update.h"

#include <cmath>

#include "cuda/code/update.h"
#include "cuda/kernels.h"
#include "fused_ops.h"
#include "plumb/core/ops/cast.h"

namespace plumb::cuda {
namespace {

using ops::Update;

int64_t blocks_for(const Value& tensor) { return ceil_div(tensor.shape.count(), TensorTable::block_values); }

/// Calls launch(table, blocks) for as many tables as it takes to hold every `step`-th input from `first` on,
/// as sources. `target_of` gives an input's target, and the address of its copy.
template <class TargetOf, class LaunchTable>
void for_each_table(const Node& node, const Operands& at, size_t first, size_t step,
                    const TargetOf& target_of, const LaunchTable& launch) {
  int64_t slot_begin = 0;
  for (size_t input = first; input < node.inputs.size();) {
    TensorTable table{};
    int64_t blocks = 0;
    for (; input < node.inputs.size() && table.size < TensorTable::capacity; input += step) {
      const Value& source = node.inputs[input];
      const auto [target, copy] = target_of(input);
      table.rows[table.size++] = {input_of(node, at, input), target,     copy,
                                  source.shape.count(),      slot_begin, blocks};
      slot_begin += Update::slot_size(source.shape);
      blocks += blocks_for(source);
    }
    launch(table, blocks);
  }
}

Kernel cast(const Node& node, const Context& context) {
  return {
      "cast", 0, [=](const Operands& at) {
        for_each_table(
            node, at, 0, 1, [&](size_t input) { return std::pair{output_of(node, at, input), nullptr}; },
            [&](const TensorTable& table, int64_t blocks) { context.launch(cast_tensors, blocks, table); });
      }};
}

Kernel gradient_norm(const Node& node, const Context& context) {
  size_t all_blocks = 0;
  for (const Value& gradient : node.inputs) all_blocks += blocks_for(gradient);
  return {"gradient norm", all_blocks * sizeof(float), [=](const Operands& at) {
            auto* const sums = static_cast<float*>(at.workspace);
            int64_t count = 0;
            for_each_table(
                node, at, 0, 1, [](size_t /*input*/) { return std::pair{Buffer{}, nullptr}; },
                [&](const TensorTable& table, int64_t blocks) {
                  context.launch(sum_squares, blocks, {table, sums + count});
                  count += blocks;
                });
            context.launch(root_of_sum, 1, {sums, count, at.out()});
          }};
}

template <class Constants>
Kernel update(const Node& node, const Context& context, const Entry<UpdateArguments<Constants>>& entry,
              const Constants& rule, double decay) {
  return {"one-pass update", 0, [=](const Operands& at) {
            const UpdateOperands operands{
                at.in<int64_t>(Update::steps),
                at.in(Update::rate),
                at.in(Update::scale),
                at.in<int32_t>(Update::skip),
                {at.in(Update::first_slot), at.in(Update::first_slot + 1), at.in(Update::first_slot + 2)},
                static_cast<float>(decay),
                node.outputs.empty() ? DType::none : node.outputs[0].dtype};
            const auto weight_of = [&](size_t gradient) {
              const size_t number = (gradient - Update::first_weight) / 2;
              return std::pair{input_of(node, at, gradient - 1),
                               node.outputs.empty() ? nullptr : output_if_read(node, at, number).data};
            };
            for_each_table(node, at, Update::first_weight + 1, 2, weight_of,
                           [&](const TensorTable& table, int64_t blocks) {
                             context.launch(entry, blocks, {table, operands, rule});
                           });
          }};
}

Blend average_of(double keep) { return {static_cast<float>(keep), static_cast<float>(1 - keep)}; }

Kernel update(const Node& node, const Context& context, const ops::AdamRule& rule) {
  const AdamConstants constants{.first = average_of(rule.beta1),
                                .second = average_of(rule.beta2),
                                .log_beta1 = static_cast<float>(std::log(rule.beta1)),
                                .log_beta2 = static_cast<float>(std::log(rule.beta2)),
                                .eps = static_cast<float>(rule.eps),
                                .decoupled_decay = static_cast<float>(rule.decoupled ? rule.weight_decay : 0),
                                .amsgrad = rule.amsgrad};
  return update(node, context, adam_update, constants, rule.decoupled ? 0 : rule.weight_decay);
}

Kernel update(const Node& node, const Context& context, const ops::SgdRule& rule) {
  const SgdConstants constants{
      .velocity = {static_cast<float>(rule.momentum), static_cast<float>(1 - rule.dampening)},
      .nesterov = rule.nesterov};
  return update(node, context, sgd_update, constants, rule.weight_decay);
}

Kernel update(const Node& node, const Context& context, const ops::RmsPropRule& rule) {
  const RmsPropConstants constants{.average = average_of(rule.alpha),
                                   .eps = static_cast<float>(rule.eps),
                                   .momentum = static_cast<float>(rule.momentum),
                                   .centered = rule.centered};
  return update(node, context, rmsprop_update, constants, rule.weight_decay);
}

}  // namespace

std::vector<Kernel> update_kernels(const Node& node, const Context& context) {
  if (node.op.is<ops::Cast>()) return {cast(node, context)};
  if (node.op.is<ops::GradientNorm>()) return {gradient_norm(node, context)};
  const auto* casting = node.op.as<ops::UpdateAndCast>();
  if (const Update* op = casting != nullptr ? &casting->update : node.op.as<Update>())
    return {std::visit([&](const auto& rule) { return update(node, context, rule); }, op->rule)};
  return {};
}

}  // namespace plumb::cuda
