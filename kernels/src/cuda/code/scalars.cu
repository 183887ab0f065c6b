#include "cuda/code/prelude.cuh"
#include "cuda/code/scalars.h"
#include "plumb/core/random.h"

namespace plumb::cuda {
namespace {

__device__ void draw_key(int64_t* generator, int64_t* key) {
  const uint64_t seed = static_cast<uint64_t>(generator[0]) | static_cast<uint64_t>(generator[1]) << 32;
  const uint64_t bits = random_at(seed, generator[2]++);
  key[0] = static_cast<int64_t>(bits & 0xffffffffU);
  key[1] = static_cast<int64_t>(bits >> 32);
}

__device__ void carry_out(const ScalarArguments::Task& task) {
  switch (task.kind) {
    case ScalarArguments::Task::count:
      *static_cast<int64_t*>(task.state) += static_cast<int64_t>(task.factor);
      break;
    case ScalarArguments::Task::total:
      *static_cast<float*>(task.state) += static_cast<float>(task.factor) *
                                          (task.operand != nullptr ? *static_cast<float*>(task.operand) : 1);
      break;
    case ScalarArguments::Task::draw_key:
      draw_key(static_cast<int64_t*>(task.state), static_cast<int64_t*>(task.operand));
      break;
  }
}

}  // namespace

// The optimiser's scalars get a warp of their own.
PLUMB_KERNEL(update_scalars, ScalarArguments, ScalarArguments::capacity + warp_threads) {
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread < args.size) carry_out(args.tasks[thread]);
  if (thread == ScalarArguments::capacity && args.begin_step.steps != nullptr) args.begin_step.run();
}

}  // namespace plumb::cuda
