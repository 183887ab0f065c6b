#include <cmath>
#include <functional>

#include "cpu/common/kernels.h"
#include "cpu/common/strided.h"
#include "plumb/core/ops/elementwise.h"

namespace plumb::cpu::common {
namespace {

/// The first three cases have loops of their own so that the compiler vectorises them.
template <class T, class Function>
void apply_run(Function function, T* __restrict y, const T* a, int64_t a_step, const T* b, int64_t b_step,
               int64_t length) {
  if (a_step == 1 && b_step == 1) {
    for (int64_t i = 0; i < length; ++i) y[i] = function(a[i], b[i]);
  } else if (a_step == 1 && b_step == 0) {
    for (int64_t i = 0; i < length; ++i) y[i] = function(a[i], *b);
  } else if (a_step == 0 && b_step == 1) {
    for (int64_t i = 0; i < length; ++i) y[i] = function(*a, b[i]);
  } else {
    for (int64_t i = 0; i < length; ++i) y[i] = function(a[i * a_step], b[i * b_step]);
  }
}

template <class T = float, class Function>
Kernel broadcasting(const Node& node, ThreadPool& pool, Function function) {
  const Shape& shape = node.outputs[0].shape;
  const Strided<3> walk(
      shape, {shape.strides(), node.inputs[0].strides_within(shape), node.inputs[1].strides_within(shape)});
  return {"binary", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(walk.count(), grain_for(1), [&](int64_t begin, int64_t end) {
              walk.for_runs(begin, end, [&](const auto& offsets, int64_t length) {
                apply_run(function, at.out<T>() + offsets[0], at.in<T>(0) + offsets[1], walk.steps()[1],
                          at.in<T>(1) + offsets[2], walk.steps()[2], length);
              });
            });
          }};
}

}  // namespace

std::optional<Kernel> binary_kernel(const Node& node, ThreadPool& pool) {
  const auto* op = node.op.as<ops::Binary>();
  if (!op) return std::nullopt;
  switch (op->kind) {
    case ops::Binary::add:
      // Unsigned, so that an overflow wraps.
      if (node.outputs[0].dtype == DType::int64)
        return broadcasting<uint64_t>(node, pool, std::plus<uint64_t>());
      return broadcasting(node, pool, std::plus<float>());
    case ops::Binary::subtract:
      return broadcasting(node, pool, std::minus<float>());
    case ops::Binary::multiply:
      return broadcasting(node, pool, std::multiplies<float>());
    case ops::Binary::divide:
      return broadcasting(node, pool, std::divides<float>());
    case ops::Binary::relu_grad:
      return broadcasting(node, pool, [](float dy, float y) { return y <= 0 ? 0 : dy; });
    case ops::Binary::tanh_grad:
      return broadcasting(node, pool, [](float dy, float y) { return dy * (1 - y * y); });
    case ops::Binary::sigmoid_grad:
      return broadcasting(node, pool, [](float dy, float y) { return dy * y * (1 - y); });
    case ops::Binary::power:
      return broadcasting(node, pool, [](float a, float b) { return std::pow(a, b); });
    case ops::Binary::greater:
      return broadcasting(node, pool, [](float a, float b) { return a > b ? 1.0F : 0.0F; });
    case ops::Binary::at_least:
      return broadcasting(node, pool, [](float a, float b) { return a >= b ? 1.0F : 0.0F; });
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::common
