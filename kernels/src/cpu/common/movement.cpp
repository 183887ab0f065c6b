#include "plumb/core/ops/movement.h"

#include <cstring>

#include "cpu/common/kernels.h"
#include "cpu/common/strided.h"

namespace plumb::cpu::common {
namespace {

/// Where values lie in an array: their strides, and the offset of the first.
struct View {
  Shape::Index strides;
  int64_t offset = 0;
};

View whole(const Shape& shape) { return {shape.strides()}; }

View starting_at(const Shape& shape, int axis, int64_t index) {
  return {shape.strides(), index * shape.strides()[axis]};
}

View row_major(const Shape& shape) {
  View view{};
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape[axis--]) view.strides[axis] = stride;
  return view;
}

/// Copies a block of values from one view to another, whatever their element type.
class Copy {
 public:
  Copy(const TensorType& block, const View& to, const View& from)
      : walk_(block.shape, {to.strides, from.strides}),
        value_bytes_(static_cast<int64_t>(size_of(block.dtype))),
        to_offset_(to.offset),
        from_offset_(from.offset) {}

  void operator()(ThreadPool& pool, void* to, const void* from) const {
    auto* target = static_cast<std::byte*>(to) + to_offset_ * value_bytes_;
    const auto* source = static_cast<const std::byte*>(from) + from_offset_ * value_bytes_;
    pool.for_ranges(walk_.count(), grain_for(1), [&](int64_t begin, int64_t end) {
      if (value_bytes_ == 4) {
        copy_range<4>(target, source, begin, end);
      } else if (value_bytes_ == 8) {
        copy_range<8>(target, source, begin, end);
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
  int64_t value_bytes_, to_offset_, from_offset_;
};

/// Makes the node's output from a view of its only input.
Kernel gather(const Node& node, ThreadPool& pool, const View& from) {
  const Copy copy(node.outputs[0], whole(node.outputs[0].shape), from);
  return {"copy", 0, [=, &pool](const Operands& at) { copy(pool, at.outputs[0], at.inputs[0]); }};
}

Kernel reshape(const Node& node, ThreadPool& pool) {
  const TensorType& x = node.inputs[0];
  const TensorType& y = node.outputs[0];
  if (x.shape.is_row_major()) return gather(node, pool, row_major(y.shape));

  const Copy unpack(x, row_major(x.shape), whole(x.shape));
  if (y.shape.is_row_major()) {
    return {"copy", 0, [=, &pool](const Operands& at) { unpack(pool, at.outputs[0], at.inputs[0]); }};
  }
  // No strides lead from one channels-last shape to another, so go by way of PyTorch's order.
  const Copy pack(y, whole(y.shape), row_major(y.shape));
  return {"copy twice", x.bytes(), [=, &pool](const Operands& at) {
            unpack(pool, at.workspace, at.inputs[0]);
            pack(pool, at.outputs[0], at.workspace);
          }};
}

View permuted(const Shape& shape, const std::vector<int>& axes) {
  View view{};
  for (size_t axis = 0; axis < axes.size(); ++axis) view.strides[axis] = shape.strides()[axes[axis]];
  return view;
}

Kernel concat(const Node& node, ThreadPool& pool, int axis) {
  std::vector<Copy> copies;
  int64_t start = 0;
  for (const Value& part : node.inputs) {
    copies.emplace_back(part, starting_at(node.outputs[0].shape, axis, start), whole(part.shape));
    start += part.shape[axis];
  }
  return {"copy parts", 0, [=, &pool](const Operands& at) {
            for (size_t part = 0; part < copies.size(); ++part)
              copies[part](pool, at.outputs[0], at.inputs[part]);
          }};
}

Kernel assign(const TensorType& state, ThreadPool& pool) {
  const Copy copy(state, whole(state.shape), whole(state.shape));
  return {"copy", 0, [=, &pool](const Operands& at) {
            if (at.inputs[0] != at.inputs[1]) copy(pool, at.inputs[0], at.inputs[1]);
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
  if (node.op.as<ops::Reshape>()) return reshape(node, pool);
  if (const auto* op = node.op.as<ops::Concat>()) return concat(node, pool, op->axis);
  if (const auto* op = node.op.as<ops::Broadcast>()) {
    return gather(node, pool, {node.inputs[0].shape.strides_within(op->shape)});
  }
  if (const auto* op = node.op.as<ops::Permute>()) {
    return gather(node, pool, permuted(node.inputs[0].shape, op->axes));
  }
  if (const auto* op = node.op.as<ops::Slice>()) {
    return gather(node, pool, starting_at(node.inputs[0].shape, op->axis, op->begin));
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::common
