#pragma once

#include "cuda/code/finish.h"
#include "cuda/context.h"

namespace plumb::cuda {

/// Adds `bias` along axis 1 of `y`, which is the innermost in memory for a matrix and for images, and then
/// applies `finish`. Launches nothing if both are empty.
inline void finish_in_place(const Context& context, Buffer y, const Shape& shape, Buffer bias,
                            const Finish& finish) {
  const bool biased = bias.data != nullptr;
  if (!biased && finish.addend.data == nullptr && !finish.relu && finish.gate.data == nullptr) return;
  const FinishArguments arguments{y, y, shape.count(), bias, shape[1], finish};
  if ((biased ? arguments.columns : arguments.count) % 4 == 0) {
    context.launch_over(finish_in_fours, arguments.count / 4, arguments);
  } else {
    context.launch_over(finish_singly, arguments.count, arguments);
  }
}

}  // namespace plumb::cuda
