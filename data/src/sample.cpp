#include "plumb/data/sample.h"

namespace plumb {
namespace {

Shape with_rows(int64_t rows, const Shape& sample) {
  std::vector<int64_t> sizes{rows};
  sizes.insert(sizes.end(), sample.begin(), sample.end());
  return Shape(sizes);
}

}  // namespace

TensorType InputFormat::type(int64_t rows) const {
  return {with_rows(rows, shape), vocabulary > 0 ? DType::int64 : DType::float32};
}

TensorType SampleFormat::input_type(int64_t rows) const {
  return {with_rows(rows, input), vocabulary > 0 ? DType::int64 : DType::float32};
}

TensorType SampleFormat::target_type(int64_t rows) const {
  if (!has_target) return {};
  if (classes > 0) return {with_rows(rows, labels), DType::int64};
  return {with_rows(rows, target), DType::float32};
}

}  // namespace plumb
