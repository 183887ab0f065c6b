#include "plumb/core/ops/elementwise.h"

#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"
#include "cpu/library/select.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::library {
namespace {

void apply(ops::Unary::Kind kind, const Floats& x, Floats y) {
  switch (kind) {
    case ops::Unary::relu:
      y = x.unaryExpr([](float value) { return value < 0 ? 0 : value; });
      break;
    case ops::Unary::tanh:
      y = x.tanh();
      break;
    case ops::Unary::sigmoid:
      y = x.logistic();
      break;
    case ops::Unary::exp:
      y = x.exp();
      break;
    case ops::Unary::log:
      y = x.log();
      break;
    case ops::Unary::sqrt:
      y = exact_sqrt(x);
      break;
    case ops::Unary::softplus:
      y = x.unaryExpr(
          [](float value) { return std::max(value, 0.0F) + std::log1p(std::exp(-std::abs(value))); });
      break;
    case ops::Unary::erf:
      y = x.unaryExpr([](float value) { return std::erf(value); });
      break;
    case ops::Unary::sin:
      y = x.sin();
      break;
    case ops::Unary::cos:
      y = x.cos();
      break;
    case ops::Unary::negate:
      y = -x;
      break;
  }
}

Kernel unary(ops::Unary::Kind kind, int64_t count, ThreadPool& pool) {
  return {"eigen", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(count, grain_for(1), [&](int64_t begin, int64_t end) {
              apply(kind, {at.in(0) + begin, end - begin}, {at.out() + begin, end - begin});
            });
          }};
}

Kernel dropout(const ops::Dropout& op, int64_t count, ThreadPool& pool) {
  return {"loops", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(count, grain_for(1), [&](int64_t begin, int64_t end) {
              const auto key_low = static_cast<uint32_t>(at.in<int64_t>(1)[0]);
              const auto key_high = static_cast<uint32_t>(at.in<int64_t>(1)[1]);
              const uint32_t threshold = op.threshold();
              const auto scale = static_cast<float>(op.scale());
              const float* x = at.in(0);
              float* y = at.out();
              for (int64_t i = begin; i < end; ++i) {
                y[i] = x[i] * select(ops::Dropout::bits(key_low, key_high, i) >= threshold, scale, 0.0F);
              }
            });
          }};
}

}  // namespace

std::optional<Kernel> elementwise_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = node.op.as<ops::Unary>()) return unary(op->kind, node.outputs[0].shape.count(), pool);
  if (const auto* op = node.op.as<ops::Dropout>()) return dropout(*op, node.outputs[0].shape.count(), pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
