#include "plumb/core/ops/collective.h"

#include <algorithm>

#include "check.h"

namespace plumb::ops {

Types StartSum::infer(const Types& in) {
  int64_t count = 0;
  for (const TensorType& part : in) {
    require(part.dtype == DType::float32, "ranks add up float32 values, not {}", part.text());
    count += part.shape.count();
  }
  require(count > 0, "there is nothing to add up");
  return Types(2, {{count}, DType::float32});
}

void StartSum::reference(Arrays& in, Arrays& out) const {
  std::vector<float> packed;
  for (const Array& part : in) packed.insert(packed.end(), part.values.begin(), part.values.end());
  std::vector<float> sums(packed.size());
  exchange->start(packed.data(), sums.data(), std::ssize(sums));
  exchange->finish(sums.data());
  std::ranges::copy(packed, out[0].values.begin());
  std::ranges::copy(sums, out[1].values.begin());
}

Types FinishSum::infer(const Types& in) const {
  require(in == StartSum::infer(parts), "its operands are not those of start_sum on such parts");
  return parts;
}

void FinishSum::reference(Arrays& in, Arrays& out) {
  size_t next = 0;
  for (Array& part : out) {
    for (double& value : part.values) value = in[1].values[next++];
  }
}

}  // namespace plumb::ops
