#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

/// A tensor's sizes in PyTorch's order. It never allocates.
///
/// A Tensor is dense and row-major, except that rank 4, [N, C, H, W], is stored as N, H, W, C, which is how
/// convolutions read images and filters. Inside a step, each Value has a layout of its own.
class Shape {
 public:
  static constexpr int max_rank = 6;
  static constexpr int64_t max_values = int64_t{1} << 40;
  using Index = std::array<int64_t, max_rank>;

  /// The shape of a scalar.
  Shape() = default;
  /// Throws InputError for a size under 1, or past max_rank or max_values.
  explicit Shape(std::span<const int64_t> sizes);
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

  int rank() const { return rank_; }
  int64_t count() const { return count_; }
  /// A negative axis counts from the end. Throws InputError for an axis that is not there.
  int64_t operator[](int axis) const { return sizes_[resolve(axis)]; }
  int resolve(int axis) const;
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  Shape with(int axis, int64_t size) const;

  /// The distance in memory, in values, between neighbours along each axis.
  Index strides() const;
  /// Those of PyTorch's order.
  Index row_major_strides() const;
  /// The strides `own` along the axes of `larger`, 0 on those over which this shape is repeated.
  Index strides_within(const Shape& larger, const Index& own) const;
  /// Whether memory order and PyTorch's order are the same.
  bool is_row_major() const;

  std::string text() const;
  bool operator==(const Shape&) const = default;

 private:
  Index sizes_{};
  int rank_ = 0;
  int64_t count_ = 1;
};

/// NumPy's broadcasting rule. Throws InputError for shapes that do not fit.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// `none` marks an optional operand that was left out. Only the reference device computes in float64.
enum class DType : uint8_t { none, float32, float64, int32, int64, uint8, float16, bfloat16, boolean };
class Float16;
class BFloat16;

size_t size_of(DType dtype);
std::string_view name_of(DType dtype);
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
inline bool is_floating(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float64 || is_half(dtype);
}

template <class T>
inline constexpr DType dtype_of = DType::none;
template <>
inline constexpr DType dtype_of<float> = DType::float32;
template <>
inline constexpr DType dtype_of<double> = DType::float64;
template <>
inline constexpr DType dtype_of<int32_t> = DType::int32;
template <>
inline constexpr DType dtype_of<int64_t> = DType::int64;
template <>
inline constexpr DType dtype_of<uint8_t> = DType::uint8;
template <>
inline constexpr DType dtype_of<bool> = DType::boolean;
template <>
inline constexpr DType dtype_of<Float16> = DType::float16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::bfloat16;

struct TensorType {
  Shape shape{};
  DType dtype = DType::none;

  bool present() const { return dtype != DType::none; }
  size_t bytes() const { return static_cast<size_t>(shape.count()) * size_of(dtype); }
  /// Such as "float32[64, 10]".
  std::string text() const;
  bool operator==(const TensorType&) const = default;
};
using Types = std::vector<TensorType>;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace plumb
