#include "cuda/code/rotary.h"

#include "cuda/kernels.h"
#include "cuda/walks.h"
#include "fused_ops.h"

namespace plumb::cuda {

std::vector<Kernel> rotary_kernels(const Node& node, const Context& context) {
  const auto* op = node.op.as<ops::Rotary>();
  if (op == nullptr) return {};
  const Value& y = node.outputs[0];
  const auto walk_in = [&](const Value& input, int64_t columns) {
    return walk_of(y.shape.with(y.shape.rank() - 1, columns), y.strides(), input.strides_within(y.shape));
  };
  const int64_t half = y.shape[-1] / 2;
  const bool is_in_fours = half % 4 == 0 && std::ranges::all_of(node.inputs, [&](const Value& input) {
                             return moves_in_packs(walk_in(input, half), 4) && input.offset() % 4 == 0;
                           });
  const RotaryArguments planned{.x = {{}, walk_in(node.inputs[0], 1)},
                                .cos = {{}, walk_in(node.inputs[1], 1)},
                                .sin = {{}, walk_in(node.inputs[2], 1)},
                                .y = {},
                                .half = Divisor(half),
                                .count = y.shape.count() / 2,
                                .signs = {op->sign(0), op->sign(1)},
                                .sine_sides = {op->sine_side(0), op->sine_side(1)}};
  return {{"rotary", 0, [=](const Operands& at) {
             RotaryArguments arguments = planned;
             arguments.x.buffer = input_of(node, at, 0);
             arguments.cos.buffer = input_of(node, at, 1);
             arguments.sin.buffer = input_of(node, at, 2);
             arguments.y = output_of(node, at);
             context.launch_over(turn_pairs, {is_in_fours ? 4 : 1}, planned.count, arguments);
           }}};
}

}  // namespace plumb::cuda
