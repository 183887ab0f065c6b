#include "plumb/core/inspect.h"

#include <utility>

#include "check.h"
#include "plumb/core/functions.h"
#include "trace.h"

namespace plumb {
namespace {

Origin& current_origin() {
  thread_local Origin origin;
  return origin;
}

Origin inside(std::string_view name, bool is_whole) {
  Origin origin = current_origin();
  if (is_whole) origin.module.clear();
  if (!origin.module.empty() && !name.empty()) origin.module += '.';
  origin.module += name;
  return origin;
}

}  // namespace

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

ModuleScope::ModuleScope(std::string_view name, bool is_whole) : ModuleScope(inside(name, is_whole)) {}
ModuleScope::ModuleScope(Origin origin) : outer_(std::exchange(current_origin(), std::move(origin))) {}
ModuleScope::~ModuleScope() { current_origin() = std::move(outer_); }
const Origin& ModuleScope::origin() { return current_origin(); }

}  // namespace plumb
