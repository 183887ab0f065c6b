#include "cpu/common/strided.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/staging.h"
#include "fused_ops.h"

namespace plumb::cpu::tuned {
namespace {

/// y = a * b + sign * c * d
void add_products(float* __restrict y, const float* a, const float* b, float sign, const float* c,
                  const float* d, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = a[i] * b[i] + sign * c[i] * d[i];
}

}  // namespace

std::vector<Kernel> rotary_kernels(const Node& node, const Context& context) {
  const auto* op = node.op.as<ops::Rotary>();
  if (op == nullptr) return {};
  const Shape& shape = node.outputs[0].shape;
  const auto strides_of = [&](int input) { return node.inputs[input].strides_within(shape); };
  const Strided<4> rows(shape.with(shape.rank() - 1, 1),
                        {node.outputs[0].strides(), strides_of(0), strides_of(1), strides_of(2)});
  const int64_t half = shape[-1] / 2;
  Workspace workspace;
  const Staging staged_x(context, workspace, node.inputs[0], 2 * half, rows.count());
  const Staging staged_y(context, workspace, node.outputs[0], 2 * half, rows.count());
  const auto turn_rows = [=, turn = *op](const Operands& at, int thread, Strided<4>::Offsets offsets,
                                         int64_t count) {
    for (; count > 0; --count) {
      const float* x = staged_x.read(at, thread, 0, {offsets[1], offsets[1] + 2 * half});
      float* const y = staged_y.place(at, thread, offsets[0]);
      for (int side = 0; side < 2; ++side) {
        const int64_t own = side * half;
        add_products(y + own, x + own, at.in(1) + offsets[2] + own, static_cast<float>(turn.sign(side)),
                     x + (half - own), at.in(2) + offsets[3] + turn.sine_side(side) * half, half);
      }
      staged_y.store(at, thread, {offsets[0], offsets[0] + 2 * half});
      std::ranges::transform(offsets, rows.steps(), offsets.begin(), std::plus{});
    }
  };
  return {{"rotary", workspace.bytes(), [=](const Operands& at) {
             context.pool.for_ranges(rows.count(), grain_for(2 * half),
                                     [&](int64_t begin, int64_t end, int thread) {
                                       rows.for_runs(begin, end, [&](const auto& offsets, int64_t count) {
                                         turn_rows(at, thread, offsets, count);
                                       });
                                     });
           }}};
}

}  // namespace plumb::cpu::tuned
