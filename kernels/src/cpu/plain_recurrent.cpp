#include "cpu/plain_recurrent.h"

#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/plain_recurrent.h"

namespace plumb::cpu {

Kernel plain_recurrent_kernel(const Node& node, Kernel product, ThreadPool& pool, MapOf map_of) {
  std::string function =
      ops::PlainRecurrence::of(node.op)->nonlinearity == Nonlinearity::relu ? "relu" : "tanh";
  if (node.op.is<ops::PlainRecurrentGrad>()) function += "_grad";
  const Map<float> nonlinearity = map_of(ops::Function::named(function).index);
  const Map<float> add = map_of(ops::Function::named("add").index);
  return time_loop(node, std::move(product), [=, &pool](const PlainStep& step) {
    pool.for_ranges(step.rows, grain_for(step.hidden), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* const y = step.carried + row * step.hidden;
        const float* sums = step.x + row * step.stride;
        if (step.products != nullptr) {
          add(sums, step.products + row * step.hidden, sums, step.hidden, y, nullptr);
          sums = y;
        }
        const float* states = step.states != nullptr ? step.states + row * step.stride : sums;
        nonlinearity(sums, states, sums, step.hidden, y, nullptr);
        std::copy_n(y, step.hidden, step.y + row * step.stride);
      }
    });
  });
}

}  // namespace plumb::cpu
