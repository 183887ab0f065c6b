#include "plumb/core/inspect.h"

#include <utility>

#include "check.h"
#include "plumb/core/functions.h"
#include "trace.h"

namespace plumb {

Tensor watch(const TensorArg& x, std::function<void(const Tensor&)> observer) {
  require(x.defined() && observer != nullptr, "watch needs a tensor, and a function to call with it");
  if (Trace* trace = Trace::current()) {
    // A view keeps state as it is now, whatever the step does to it later.
    const Value value = trace->value_of(detach(x));
    trace->graph.watches.push_back({value, std::move(observer)});
  } else {
    observer(is_half(x.dtype()) ? x.to(DType::float32) : Tensor(x));
  }
  return x;
}

}  // namespace plumb
