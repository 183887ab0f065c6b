#include "cpu/common/chain.h"
#include "cpu/common/vector_math.h"
#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"
#include "cpu/select.h"
#include "plumb/core/ops/dropout.h"

namespace plumb::cpu::library {
namespace {

using Quad = float __attribute__((vector_size(16)));

struct EigenMath : VectorMath<Quad, EigenMath> {
  static Eigen::Array4f unpacked(Quad x) { return {x[0], x[1], x[2], x[3]}; }
  static Quad packed(const Eigen::Array4f& y) { return Quad{y[0], y[1], y[2], y[3]}; }

  static Quad exp(Quad x) { return packed(unpacked(x).exp()); }
  static Quad log(Quad x) { return packed(unpacked(x).log()); }
  static Quad tanh(Quad x) { return packed(unpacked(x).tanh()); }
  static Quad sin(Quad x) { return packed(unpacked(x).sin()); }
  static Quad cos(Quad x) { return packed(unpacked(x).cos()); }
};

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
  if (node.op.is<ops::Elementwise>()) return chain_kernel(node, pool, EigenMath::map_of);
  if (const auto* op = node.op.as<ops::Dropout>()) return dropout(*op, node.outputs[0].shape.count(), pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::library
