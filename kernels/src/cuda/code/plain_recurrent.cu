#include "cuda/code/plain_recurrent.h"
#include "cuda/code/prelude.cuh"

namespace plumb::cuda {

// A step has few items, and small blocks spread them over more multiprocessors.
PLUMB_KERNEL(finish_plain_step, PlainStep, 128) {
  for (int64_t item = thread_in_grid(); item < args.rows * args.hidden; item += threads_in_grid()) {
    const int64_t place = item / args.hidden * args.stride + item % args.hidden;
    float value = args.x[place] + (args.products != nullptr ? args.products[item] : 0.0F);
    if (args.states == nullptr) {
      value = !args.is_relu ? tanhf(value) : value < 0 ? 0.0F : value;
    } else {
      const float state = args.states[place];
      value = !args.is_relu ? value * (1 - state * state) : state <= 0 ? 0.0F : value;
    }
    args.y[place] = args.carried[item] = value;
  }
}

}  // namespace plumb::cuda
