#include "cuda/double/frame.h"
#include "plumb/core/half.h"

namespace plumb::test::gpu {

double read(const void* data, DType type, int64_t index) {
  if (type == DType::float16) return static_cast<const Float16*>(data)[index];
  if (type == DType::bfloat16) return static_cast<const BFloat16*>(data)[index];
  return static_cast<const float*>(data)[index];
}

void write(void* data, DType type, int64_t index, double value) {
  const auto single = static_cast<float>(value);
  if (type == DType::float16) {
    static_cast<Float16*>(data)[index] = Float16(single);
  } else if (type == DType::bfloat16) {
    static_cast<BFloat16*>(data)[index] = BFloat16(single);
  } else {
    static_cast<float*>(data)[index] = single;
  }
}

double rounded_to(DType type, double value) {
  const auto single = static_cast<float>(value);
  if (type == DType::float16) return Float16(single);
  if (type == DType::bfloat16) return BFloat16(single);
  return single;
}

double rounded_to_tf32(double value) {
  if (!std::isfinite(value)) return value;
  // To nearest with ties away from zero, as PTX's cvt.rna does.
  return std::bit_cast<float>((std::bit_cast<uint32_t>(static_cast<float>(value)) + 0x1000) & ~0x1fffU);
}

DType type_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_HALF) return DType::float16;
  if (type == CUDNN_DATA_BFLOAT16) return DType::bfloat16;
  require(type == CUDNN_DATA_FLOAT, CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "an unknown data type");
  return DType::float32;
}

}  // namespace plumb::test::gpu
