#include "plumb/core/ops/elementwise.h"

#include "cpu/common/chain.h"
#include "cpu/common/strided.h"
#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/movement.h"

// The common cases. Those with other broadcasting are left to the common kernels.

namespace plumb::cpu::tuned {
namespace {

template <class T>
Kernel dropout(const Node& node, const ops::Dropout& op, const Context& context) {
  Kernel kernel{"dropout", 0, [=](const Operands& operands) {
                  const int64_t* key = operands.in<int64_t>(1);
                  context.pool.for_ranges(
                      node.outputs[0].shape.count(), grain_for(1), [&](int64_t offset, int64_t end) {
                        // The high word of the offset is part of the key, so a run stops where that changes.
                        for (int64_t count = 0; offset < end; offset += count) {
                          count = std::min(end, (offset | 0xffffffff) + 1) - offset;
                          context.simd_for<T>().dropout(
                              operands.in<T>(0) + offset, count, static_cast<uint32_t>(key[0] + offset),
                              static_cast<uint32_t>(key[1] + (offset >> 32)), op.threshold(),
                              static_cast<float>(op.scale()), operands.out<T>() + offset,
                              shifted(epilogue_of<T>(node, operands), offset));
                        }
                      });
                }};
  kernel.in_place = {{0}};
  return kernel;
}

/// Whether the sum leaves just the axis that is last in memory, as a bias's gradient does.
bool sums_columns(const Value& from, const Value& to) {
  const Shape::Index kept = to.strides_within(from.shape);
  for (int axis = 0; axis < from.shape.rank(); ++axis) {
    if (kept[axis] != 0 && from.strides()[axis] == 1)
      return to.shape.count() == from.shape[axis] && from.shape.count() > to.shape.count();
  }
  return false;
}

template <class T>
Kernel column_sums(const Node& node, const Context& context) {
  const int64_t columns = node.outputs[0].shape.count();
  const int64_t rows = node.inputs[0].shape.count() / columns;
  Workspace workspace;
  const ColumnTotals totals(context, workspace, rows, columns);
  return workspace.kernel("column sums", [=](const Operands& operands) {
    totals.sum(operands, operands.in<T>(0), rows, operands.out());
  });
}

/// A copy that swaps the two innermost axes of memory, as between images and rows.
std::optional<Kernel> transposition(const Node& node, const Context& context) {
  const Strided<2> walk(node.outputs[0].shape, {node.outputs[0].strides(), node.inputs[0].strides()});
  if (walk.rank() < 2 || walk.joined_axis(1).strides[1] != 1) return std::nullopt;
  // Of the source.
  const int64_t rows = walk.joined_axis(0).size;
  const int64_t columns = walk.joined_axis(1).size;
  // A task takes a tile that stays in cache. It is long if the matrix is narrow.
  constexpr int64_t tile_values = 1 << 14;
  const int64_t width = even_block(columns, std::max<int64_t>(tile_values / rows, 128), 16);
  const int64_t height = even_block(rows, std::max<int64_t>(tile_values / std::min(width, columns), 16), 16);
  const int64_t across = ceil_div(columns, width);
  const int64_t down = ceil_div(rows, height);
  const auto transpose = [=](const Operands& operands, int64_t task) {
    const int64_t row = task % down * height;
    const int64_t column = task / down % across * width;
    const int64_t first = (task / down / across * columns + column) * rows + row;
    walk.for_runs(first, first + 1, [&](const auto& offsets, int64_t /*length*/) {
      context.simd.transpose(operands.in(0) + offsets[1], walk.steps()[1], std::min(height, rows - row),
                             std::min(width, columns - column), operands.out() + offsets[0], rows);
    });
  };
  const int64_t tiles = walk.count() / (rows * columns) * down * across;
  return Kernel{"transpose", 0, [=](const Operands& operands) {
                  context.pool.for_ranges(tiles, grain_for(walk.count() / tiles),
                                          [&](int64_t begin, int64_t end) {
                                            for (int64_t task = begin; task < end; ++task)
                                              transpose(operands, task);
                                          });
                }};
}

}  // namespace

std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context) {
  if (node.op.is<ops::Elementwise>())
    return {chain_kernel(node, context.pool, context.simd.map_of, context.simd.conversions)};
  if (const auto* op = node.op.as<ops::Dropout>())
    return {with_activation_type(node, [&]<class T> { return dropout<T>(node, *op, context); })};
  if (node.op.as<ops::SumTo>() != nullptr && sums_columns(node.inputs[0], node.outputs[0]))
    return {with_activation_type(node, [&]<class T> { return column_sums<T>(node, context); })};
  if (node.op.is<ops::Copy>() && node.outputs[0].dtype == DType::float32) {
    if (std::optional<Kernel> kernel = transposition(node, context)) return {std::move(*kernel)};
  }
  return {};
}

}  // namespace plumb::cpu::tuned
