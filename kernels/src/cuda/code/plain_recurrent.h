#pragma once

#include "cuda/code/operands.h"
#include "plain_step.h"

namespace plumb::cuda {

/// An item is one unit of one row.
extern const Entry<PlainStep> finish_plain_step;

}  // namespace plumb::cuda
