#include "plumb/core/ops/indexing.h"

#include <utility>

#include "cpu/common/kernels.h"
#include "cpu/common/line_blocks.h"
#include "cpu/common/strided.h"
#include "indexed.h"
#include "workspace.h"

// The host checks every index before its kernel runs.

namespace plumb::cpu::common {
namespace {

/// A value that is only moved, whatever its type.
template <size_t bytes>
using Bytes = std::array<std::byte, bytes>;

template <class Make>
Kernel with_bytes_of(DType dtype, const Make& make) {
  if (size_of(dtype) == 8) return make(Bytes<8>{});
  if (size_of(dtype) == 4) return make(Bytes<4>{});
  return size_of(dtype) == 2 ? make(Bytes<2>{}) : make(Bytes<1>{});
}

template <class T>
void move_run(T* to, int64_t to_step, const T* from, int64_t from_step, int64_t length) {
  if (to_step == 1 && from_step == 1) {
    std::copy_n(from, length, to);
  } else {
    for (int64_t i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
  }
}

template <class T>
Kernel gather_values(const Node& node, const ops::Gathering& op, ThreadPool& pool) {
  const Value& y = node.outputs[0];
  Shape::Index across = node.inputs[0].strides();
  const int64_t stride = std::exchange(across[op.axis], 0);
  const Strided<3> walk(y.shape, {y.strides(), across, strides_of_index(node.inputs[1], op.axis)});
  return {"gather", 0, [=, &pool](const Operands& at) {
            const auto gather_run = [&, steps = walk.steps()](const auto& offsets, int64_t length) {
              T* to = at.out<T>() + offsets[0];
              const T* from = at.in<T>(0) + offsets[1];
              const int64_t* places = at.in<int64_t>(1) + offsets[2];
              if (steps[2] == 0) return move_run(to, 1, from + *places * stride, steps[1], length);
              for (int64_t i = 0; i < length; ++i) to[i] = from[i * steps[1] + places[i * steps[2]] * stride];
            };
            pool.for_ranges(walk.count(), grain_for(1),
                            [&](int64_t begin, int64_t end) { walk.for_runs(begin, end, gather_run); });
          }};
}

/// A task takes its part of every slice in turn, so the last of equal places counts.
template <class T>
Kernel copy_slices(const Node& node, int axis, ThreadPool& pool) {
  const Value& state = node.inputs[0];
  const Value& source = node.inputs[2];
  const int64_t count = source.shape[axis];
  const int64_t state_stride = state.strides()[axis];
  const int64_t index_stride = strides_of_index(node.inputs[1], axis)[axis];
  const int64_t source_stride = source.strides()[axis];
  const Strided<2> slice(state.shape.with(axis, 1), {state.strides(), source.strides()});
  const auto copy_part = [=](const Operands& at, int64_t begin, int64_t end) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t place = at.in<int64_t>(1)[i * index_stride];
      slice.for_runs(begin, end, [&](const auto& offsets, int64_t length) {
        move_run(at.in<T>(0) + place * state_stride + offsets[0], slice.steps()[0],
                 at.in<T>(2) + i * source_stride + offsets[1], slice.steps()[1], length);
      });
    }
  };
  return {"copy slices", 0,
          [=, &pool](const Operands& at) {
            pool.for_ranges(slice.count(), round_up(grain_for(count), 64),
                            [&](int64_t begin, int64_t end) { copy_part(at, begin, end); });
          },
          node.inputs[1].bytes() + 2 * source.bytes()};
}

template <class T>
Kernel mirror(const Node& node, const ops::Flip& op, ThreadPool& pool) {
  const Mirrored from(node.inputs[0], op.axes);
  const Strided<2> walk(node.outputs[0].shape, {node.outputs[0].strides(), from.strides});
  return {"mirror", 0, [=, &pool](const Operands& at) {
            pool.for_ranges(walk.count(), grain_for(1), [&](int64_t begin, int64_t end) {
              walk.for_runs(begin, end, [&](const auto& offsets, int64_t length) {
                move_run(at.out<T>() + offsets[0], 1, at.in<T>(0) + from.first + offsets[1], walk.steps()[1],
                         length);
              });
            });
          }};
}

/// A task owns whole lines, and adds each one's terms in order.
template <class T>
Kernel scatter_lines(const Node& node, const ops::ScatterAdd& op, ThreadPool& pool) {
  const int64_t terms = node.inputs[2].shape[op.axis];
  const bool is_list = node.inputs[1].shape.rank() <= 1;
  const bool is_boolean = node.outputs[0].dtype == DType::boolean;
  const LineBlocks blocks(Lines::of(node, op.axis), std::max(op.size, terms));
  Workspace workspace;
  const auto room =
      workspace.add_per_thread<TotalOf<T>>(blocks.values() / std::max(op.size, terms) * op.size, pool.size());
  return workspace.kernel("scatter", [=, size = op.size, &pool](const Operands& at) {
    blocks.run(pool, [&](const auto& block, int thread) {
      const auto from = block.with_length(terms);
      const auto to = block.with_length(size);
      const auto own = to.packed();
      const T* x = at.in<T>(0);
      const auto* places = at.in<int64_t>(1);
      const T* source = at.in<T>(2);
      T* y = at.out<T>();
      TotalOf<T>* totals = room.at(at, thread);
      to.for_each([&](int64_t line, int64_t i) { totals[own(line, i)] = x != nullptr ? x[to(line, i)] : 0; });
      from.for_each([&](int64_t line, int64_t i) {
        const int64_t place = places[is_list ? i : from(line, i)];
        totals[own(line, place)] += source[from(line, i)];
      });
      to.for_each([&](int64_t line, int64_t i) {
        const TotalOf<T> total = totals[own(line, i)];
        y[to(line, i)] = static_cast<T>(is_boolean ? total != 0 : total);
      });
    });
  });
}

}  // namespace

std::optional<Kernel> indexing_kernel(const Node& node, ThreadPool& pool) {
  if (const auto* op = ops::Gathering::of(node.op))
    return with_bytes_of(node.inputs[0].dtype,
                         [&]<class T>(T /*type*/) { return gather_values<T>(node, *op, pool); });
  if (const auto* op = node.op.as<ops::IndexCopy>())
    return with_bytes_of(node.inputs[0].dtype,
                         [&]<class T>(T /*type*/) { return copy_slices<T>(node, op->axis, pool); });
  if (const auto* op = node.op.as<ops::Flip>())
    return with_bytes_of(node.inputs[0].dtype,
                         [&]<class T>(T /*type*/) { return mirror<T>(node, *op, pool); });
  if (const auto* op = node.op.as<ops::ScatterAdd>())
    return with_element_type(node.outputs[0].dtype,
                             [&]<class T>(T /*type*/) { return scatter_lines<T>(node, *op, pool); });
  return std::nullopt;
}

}  // namespace plumb::cpu::common
