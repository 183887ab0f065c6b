#pragma once

#include <array>
#include <string_view>

#include "plumb/core/shape.h"

namespace plumb {

/// How a step computes. Sums, statistics, the loss and the optimiser's moments are float32 in all of them.
enum class Precision : uint8_t {
  /// Never uses TF32.
  fp32,
  /// Products may round their operands to a 10-bit mantissa.
  tf32,
  /// 16-bit activations and products, with float32 master weights. In fp16 the loss is scaled.
  mixed_bf16,
  mixed_fp16,
  /// 16-bit weights too, with no master copy.
  bf16,
  fp16,
};

inline constexpr std::array all_precisions{Precision::fp32,       Precision::tf32, Precision::mixed_bf16,
                                           Precision::mixed_fp16, Precision::bf16, Precision::fp16};

/// As --precision spells it.
constexpr std::string_view name_of(Precision precision) {
  return std::array{
      "fp32", "tf32", "mixed-bf16", "mixed-fp16", "bf16", "fp16"}[static_cast<size_t>(precision)];
}

constexpr DType activation_type(Precision precision) {
  if (precision == Precision::mixed_bf16 || precision == Precision::bf16) return DType::bfloat16;
  if (precision == Precision::mixed_fp16 || precision == Precision::fp16) return DType::float16;
  return DType::float32;
}

constexpr DType weight_type(Precision precision) {
  return precision == Precision::bf16 || precision == Precision::fp16 ? activation_type(precision)
                                                                      : DType::float32;
}

/// Shape rules and gradient rules see a 16-bit tensor as float32.
inline TensorType widened(const TensorType& type) {
  return {type.shape, is_half(type.dtype) ? DType::float32 : type.dtype};
}

}  // namespace plumb
