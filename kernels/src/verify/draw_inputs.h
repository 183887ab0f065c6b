#pragma once

#include "verify/bench.h"

namespace plumb::verify {

/// Random values that the node's op can take, the same at every call, and sized so that no result overflows
/// float16. A recurrent gradient's reserve is the caller's to replace: only the forward kernel can make it.
NodeInputs draw_inputs(const Node& node);

}  // namespace plumb::verify
