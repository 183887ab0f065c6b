#include "plumb/core/shape.h"

#include <algorithm>
#include <fmt/format.h>

#include "check.h"

namespace plumb {

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  require(sizes.size() <= max_rank, "a shape has at most {} axes, not {}", max_rank, sizes.size());
  std::ranges::copy(sizes, sizes_.begin());
  for (const int64_t size : sizes) {
    if (size < 1)
      throw InputError(fmt::format("shape {} has a size under 1; only reshape() infers one from -1", text()));
    if (size > max_values / count_)
      throw InputError(fmt::format("shape {} has more than 2^40 values", text()));
    count_ *= size;
  }
}

int Shape::resolve(int axis) const {
  if (axis < -rank_ || axis >= rank_) throw InputError(fmt::format("shape {} has no axis {}", text(), axis));
  return axis < 0 ? axis + rank_ : axis;
}

Shape Shape::with(int axis, int64_t size) const {
  Index sizes = sizes_;
  sizes[resolve(axis)] = size;
  return Shape(std::span(sizes.data(), rank_));
}

Shape::Index Shape::strides() const {
  if (rank_ == 4) return {count_ / sizes_[0], 1, sizes_[3] * sizes_[1], sizes_[1]};
  return row_major_strides();
}

Shape::Index Shape::row_major_strides() const {
  Index strides{};
  int64_t stride = 1;
  for (int axis = rank_ - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= sizes_[axis];
  }
  return strides;
}

Shape::Index Shape::strides_within(const Shape& larger, const Index& own) const {
  Index result{};
  for (int axis = 0; axis < rank_; ++axis) {
    if (sizes_[axis] != 1) result[larger.rank_ - rank_ + axis] = own[axis];
  }
  return result;
}

bool Shape::is_row_major() const { return rank_ != 4 || sizes_[1] == 1 || sizes_[2] * sizes_[3] == 1; }

std::string Shape::text() const { return fmt::format("[{}]", fmt::join(begin(), end(), ", ")); }

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast_shapes(b, a);
  Shape result = a;
  for (int axis = -b.rank(); axis < 0; ++axis) {
    if (a[axis] == 1) {
      result = result.with(axis, b[axis]);
    } else if (b[axis] != 1 && b[axis] != a[axis]) {
      throw InputError(fmt::format("shapes {} and {} do not broadcast together", a.text(), b.text()));
    }
  }
  return result;
}

size_t size_of(DType dtype) {
  constexpr std::array<size_t, 9> sizes{0, 4, 8, 4, 8, 1, 2, 2, 1};
  return sizes[static_cast<size_t>(dtype)];
}

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 9> names{"none",  "float32", "float64",  "int32", "int64",
                                                  "uint8", "float16", "bfloat16", "bool"};
  return names[static_cast<size_t>(dtype)];
}

std::string TensorType::text() const {
  return present() ? fmt::format("{}{}", name_of(dtype), shape.text()) : "none";
}

}  // namespace plumb
