#include "cpu/common/kernels.h"
#include "cpu/common/strided.h"
#include "fused_ops.h"

namespace plumb::cpu::common {
namespace {

/// y = a * b + sign * c * d
void add_products(float* __restrict y, const float* a, const float* b, float sign, const float* c,
                  const float* d, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] = a[i] * b[i] + sign * c[i] * d[i];
}

}  // namespace

std::optional<Kernel> rotary_kernel(const Node& node, ThreadPool& pool) {
  const auto* op = node.op.as<ops::Rotary>();
  if (op == nullptr) return std::nullopt;
  const Shape& shape = node.outputs[0].shape;
  const auto strides_of = [&](int input) { return node.inputs[input].strides_within(shape); };
  const Strided<4> rows(shape.with(shape.rank() - 1, 1),
                        {node.outputs[0].strides(), strides_of(0), strides_of(1), strides_of(2)});
  const int64_t half = shape[-1] / 2;
  const auto turn_rows = [=, turn = *op](const Operands& at, Strided<4>::Offsets offsets, int64_t count) {
    for (; count > 0; --count) {
      for (int side = 0; side < 2; ++side) {
        const int64_t own = side * half;
        const float* x = at.in(0) + offsets[1];
        add_products(at.out() + offsets[0] + own, x + own, at.in(1) + offsets[2] + own,
                     static_cast<float>(turn.sign(side)), x + (half - own),
                     at.in(2) + offsets[3] + turn.sine_side(side) * half, half);
      }
      std::ranges::transform(offsets, rows.steps(), offsets.begin(), std::plus{});
    }
  };
  return Kernel{"rotary", 0, [=, &pool](const Operands& at) {
                  pool.for_ranges(rows.count(), grain_for(2 * half), [&](int64_t begin, int64_t end) {
                    rows.for_runs(begin, end,
                                  [&](const auto& offsets, int64_t count) { turn_rows(at, offsets, count); });
                  });
                }};
}

}  // namespace plumb::cpu::common
