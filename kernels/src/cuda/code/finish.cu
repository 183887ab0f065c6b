#include "cuda/code/finish.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {
namespace {

template <int width>
__device__ void finish_values(const FinishArguments& args) {
  for (int64_t i = thread_in_grid() * width; i < args.count; i += threads_in_grid() * width) {
    Floats<width> values = load<width>(args.x, i);
    if (args.bias.data != nullptr) {
      const Floats<width> bias = load<width>(args.bias, i % args.columns);
#pragma unroll
      for (int lane = 0; lane < width; ++lane) values[lane] += bias[lane];
    }
    store(args.y, i, finished(values, args.finish, i));
  }
}

}  // namespace

PLUMB_KERNEL(finish_singly, FinishArguments, 256) { finish_values<1>(args); }
PLUMB_KERNEL(finish_in_fours, FinishArguments, 256) { finish_values<4>(args); }

}  // namespace plumb::cuda
