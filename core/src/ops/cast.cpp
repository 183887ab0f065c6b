#include "plumb/core/ops/cast.h"

#include "check.h"

namespace plumb::ops {

Types Cast::infer(const Types& in) const {
  const auto is_castable = [](DType dtype) { return dtype == DType::float32 || is_half(dtype); };
  require(!in.empty(), "it needs an operand");
  Types out;
  for (const TensorType& type : in) {
    require(is_castable(type.dtype) && is_castable(to), "it converts between float32, float16 and bfloat16");
    out.push_back({type.shape, to});
  }
  return out;
}

}  // namespace plumb::ops
