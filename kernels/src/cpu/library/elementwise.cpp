#include "plumb/core/ops/elementwise.h"

#include "cpu/common/chain.h"
#include "cpu/library/kernels.h"
#include "cpu/select.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::library {
namespace {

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

std::optional<Kernel> elementwise_kernel(const Node& node, const Context& context) {
  ThreadPool& pool = context.pool;
  if (node.op.is<ops::Elementwise>()) return chain_kernel(node, pool, context.eigen.map_of);
  if (const auto* op = node.op.as<ops::Dropout>()) return dropout(*op, node.outputs[0].shape.count(), pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
