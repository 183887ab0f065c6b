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
  const int64_t width = 2 * half;
  const Strided<4>::Offsets steps = rows.steps();
  // Rows that lie end to end are staged together.
  const int64_t piece = steps[0] == width && steps[1] == width ? ceil_div(1024, width) : 1;
  const std::array signs{static_cast<float>(op->sign(0)), static_cast<float>(op->sign(1))};
  const std::array sines{op->sine_side(0) * half, op->sine_side(1) * half};
  Workspace workspace;
  const Staging staged_x(context, workspace, node.inputs[0], piece * width, rows.count());
  const Staging staged_y(context, workspace, node.outputs[0], piece * width, rows.count());
  const auto turn_rows = [=](const Operands& at, int thread, const Strided<4>::Offsets& offsets,
                             int64_t count) {
    for_blocks({0, count}, piece, [&](Range some) {
      const auto start = [&](int operand, int64_t row) { return offsets[operand] + row * steps[operand]; };
      const auto values = [&](int operand) {
        return Range{start(operand, some.begin), start(operand, some.end - 1) + width};
      };
      const float* x = staged_x.read(at, thread, 0, values(1));
      float* y = staged_y.place(at, thread, values(0).begin);
      const float* cos = at.in(1) + start(2, some.begin);
      const float* sin = at.in(2) + start(3, some.begin);
      for (int64_t row = 0; row < some.size();
           ++row, x += width, y += width, cos += steps[2], sin += steps[3]) {
        add_products(y, x, cos, signs[0], x + half, sin + sines[0], half);
        add_products(y + half, x + half, cos + half, signs[1], x, sin + sines[1], half);
      }
      staged_y.store(at, thread, values(0));
    });
  };
  return {workspace.kernel("rotary", [=](const Operands& at) {
    context.pool.for_ranges(rows.count(), grain_for(width), [&](int64_t begin, int64_t end, int thread) {
      rows.for_runs(begin, end,
                    [&](const auto& offsets, int64_t count) { turn_rows(at, thread, offsets, count); });
    });
  })};
}

}  // namespace plumb::cpu::tuned
