#include "plumb/core/ops/convert.h"

#include <algorithm>

#include "cpu/common/kernels.h"

namespace plumb::cpu::common {
namespace {

template <class From, class To>
Kernel convert(int64_t count) {
  return {"convert", 0, [count](const Operands& at) { std::copy_n(at.in<From>(0), count, at.out<To>()); }};
}

template <class From>
Kernel convert_to(const Value& result) {
  const int64_t count = result.shape.count();
  return result.dtype == DType::int64 ? convert<From, int64_t>(count) : convert<From, float>(count);
}

}  // namespace

std::optional<Kernel> convert_kernel(const Node& node, ThreadPool& /*pool*/) {
  if (!node.op.is<ops::Convert>()) return std::nullopt;
  const Value& result = node.outputs[0];
  return node.inputs[0].dtype == DType::int64 ? convert_to<int64_t>(result) : convert_to<int32_t>(result);
}

}  // namespace plumb::cpu::common
