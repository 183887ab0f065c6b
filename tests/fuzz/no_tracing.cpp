#include <cstdlib>

#include "plumb/core/elementwise.h"

// Tensor::to calls this only inside a trace, which no parser opens. The real one would bring in the whole
// engine.
plumb::Tensor plumb::cast(const TensorArg& /*x*/, DType /*dtype*/) { std::abort(); }
