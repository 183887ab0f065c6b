#include "plumb/core/ops/convert.h"

#include "check.h"
#include "plumb/core/attention.h"

namespace plumb {

Types ops::Convert::infer(const Types& in) const {
  const DType from = in.at(0).dtype;
  require(from == DType::int64 || (from == DType::int32 && classes == 0), "the operand must be int64");
  require(to == DType::float32 || to == DType::int64, "it makes float32 or int64");
  return {{in[0].shape, to}};
}

Tensor as_float(const TensorArg& x) {
  return is_floating(x.dtype()) ? Tensor(x) : apply_op(ops::Convert{DType::float32}, {x})[0];
}

}  // namespace plumb
