#include "begin_step.h"
#include "cpu/common/kernels.h"
#include "plumb/core/ops/movement.h"
#include "plumb/core/ops/noise.h"
#include "plumb/core/ops/update.h"
#include "plumb/core/random.h"

namespace plumb::cpu::common {
namespace {

void draw_key(const Operands& at) {
  auto* generator = at.in<int64_t>(0);
  const uint64_t seed = static_cast<uint64_t>(generator[0]) | static_cast<uint64_t>(generator[1]) << 32;
  const uint64_t key = random_at(seed, generator[2]++);
  at.out<int64_t>()[0] = static_cast<int64_t>(key & 0xffffffffU);
  at.out<int64_t>()[1] = static_cast<int64_t>(key >> 32);
}

Kernel noise(const ops::Noise& op, ThreadPool& pool) {
  return {"noise", 0, [=, &pool](const Operands& at) {
            const auto key_low = static_cast<uint32_t>(at.in<int64_t>(0)[0]);
            const auto key_high = static_cast<uint32_t>(at.in<int64_t>(0)[1]);
            pool.for_ranges(op.type.shape.count(), grain_for(8), [&](int64_t begin, int64_t end) {
              for (int64_t i = begin; i < end; ++i)
                at.out()[i] = ops::Noise::value(op.normal, key_low, key_high, i);
            });
          }};
}

Kernel accumulation(const Node& node, double factor) {
  if (node.inputs[0].dtype == DType::int64)
    return {"accumulate", 0, [=](const Operands& at) { *at.in<int64_t>(0) += static_cast<int64_t>(factor); }};
  return {"accumulate", 0, [=](const Operands& at) {
            *at.in(0) += static_cast<float>(factor) * (at.in(1) != nullptr ? *at.in(1) : 1);
          }};
}

}  // namespace

std::optional<Kernel> counter_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = node.op.as<ops::Noise>()) return noise(*op, pool);
  if (const auto* op = node.op.as<ops::Accumulate>()) return accumulation(node, op->factor);
  if (node.op.as<ops::DrawKey>()) return Kernel{"draw key", 0, draw_key};
  if (const auto* op = node.op.as<ops::BeginStep>()) {
    return Kernel{"begin step", 0, [op = *op](const Operands& at) { StepScalars::of(op, at).run(); }};
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::common
