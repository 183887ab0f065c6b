#include "plumb/core/ops/movement.h"

#include <cstring>

#include "cpu/common/kernels.h"
#include "cpu/common/strided.h"

namespace plumb::cpu::common {
namespace {

/// Copies values from where they lie to other strides, whatever their element type.
class StridedCopy {
 public:
  StridedCopy(const Value& from, const Shape::Index& to, int64_t to_offset = 0)
      : walk_(from.shape, {to, from.strides()}),
        value_bytes_(static_cast<int64_t>(size_of(from.dtype))),
        to_offset_(to_offset) {}

  void operator()(ThreadPool& pool, void* to, const void* from) const {
    auto* target = static_cast<std::byte*>(to) + to_offset_ * value_bytes_;
    const auto* source = static_cast<const std::byte*>(from);
    pool.for_ranges(walk_.count(), grain_for(1), [&](int64_t begin, int64_t end) {
      if (value_bytes_ == 4) {
        copy_range<4>(target, source, begin, end);
      } else if (value_bytes_ == 8) {
        copy_range<8>(target, source, begin, end);
      } else if (value_bytes_ == 2) {
        copy_range<2>(target, source, begin, end);
      } else {
        copy_range<1>(target, source, begin, end);
      }
    });
  }

 private:
  template <int64_t Bytes>
  void copy_range(std::byte* to, const std::byte* from, int64_t begin, int64_t end) const {
    const int64_t to_step = walk_.steps()[0] * Bytes;
    const int64_t from_step = walk_.steps()[1] * Bytes;
    walk_.for_runs(begin, end, [=](const auto& offsets, int64_t length) {
      std::byte* target = to + offsets[0] * Bytes;
      const std::byte* source = from + offsets[1] * Bytes;
      if (to_step == Bytes && from_step == Bytes) {
        std::memcpy(target, source, length * Bytes);
        return;
      }
#pragma GCC unroll 8
      for (int64_t i = 0; i < length; ++i) std::memcpy(target + i * to_step, source + i * from_step, Bytes);
    });
  }

  Strided<2> walk_;
  int64_t value_bytes_, to_offset_;
};

Kernel copy(const Node& node, ThreadPool& pool) {
  const StridedCopy values(node.inputs[0], node.outputs[0].strides());
  return {"copy", 0, [=, &pool](const Operands& at) { values(pool, at.outputs[0], at.inputs[0]); }};
}

Kernel concat(const Node& node, ThreadPool& pool, int axis) {
  const Shape::Index strides = node.outputs[0].strides();
  std::vector<StridedCopy> copies;
  int64_t start = 0;
  for (const Value& part : node.inputs) {
    copies.emplace_back(part, strides, start * strides[axis]);
    start += part.shape[axis];
  }
  return {"copy parts", 0, [=, &pool](const Operands& at) {
            for (size_t part = 0; part < copies.size(); ++part)
              copies[part](pool, at.outputs[0], at.inputs[part]);
          }};
}

Kernel assign(const Value& state, ThreadPool& pool) {
  const StridedCopy values(state, state.strides());
  return {"copy", 0, [=, &pool](const Operands& at) {
            if (at.inputs[0] != at.inputs[1]) values(pool, at.inputs[0], at.inputs[1]);
          }};
}

template <class T>
Kernel fill_as(const ops::Fill& op, ThreadPool& pool) {
  return {"fill", 0,
          [count = op.type.shape.count(), value = static_cast<T>(op.value), &pool](const Operands& at) {
            pool.for_ranges(count, grain_for(1), [&](int64_t begin, int64_t end) {
              std::fill(at.out<T>() + begin, at.out<T>() + end, value);
            });
          }};
}

std::optional<Kernel> fill(const ops::Fill& op, ThreadPool& pool) {
  switch (op.type.dtype) {
    case DType::float32:
      return fill_as<float>(op, pool);
    case DType::int32:
      return fill_as<int32_t>(op, pool);
    case DType::int64:
      return fill_as<int64_t>(op, pool);
    case DType::boolean:
      return fill_as<bool>(op, pool);
    case DType::uint8:
      return fill_as<uint8_t>(op, pool);
    default:
      return std::nullopt;
  }
}

}  // namespace

std::optional<Kernel> movement_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = node.op.as<ops::Fill>()) return fill(*op, pool);
  if (node.op.as<ops::Assign>()) return assign(node.inputs[0], pool);
  if (node.op.as<ops::Copy>()) return copy(node, pool);
  if (const auto* op = node.op.as<ops::Concat>()) return concat(node, pool, op->axis);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
