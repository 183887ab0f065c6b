#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/movement.h"

// The common cases. Those with other broadcasting are left to the common kernels.

namespace plumb::cpu::tuned {
namespace {

/// Calls body(operands, offset, count, epilogue) on pieces of output 0.
template <class Body>
Kernel in_pieces(const char* name, const Node& node, const Context& context, Body body) {
  return {name, 0, [=](const Operands& operands) {
            context.pool.for_ranges(
                node.outputs[0].shape.count(), grain_for(1), [&](int64_t begin, int64_t end) {
                  body(operands, begin, end - begin, shifted(epilogue_of(node, operands), begin));
                });
          }};
}

Kernel dropout(const Node& node, const ops::Dropout& op, const Context& context) {
  return in_pieces("dropout", node, context,
                   [=](const Operands& operands, int64_t offset, int64_t count, simd::Epilogue epilogue) {
                     const int64_t* key = operands.in<int64_t>(1);
                     // The high word of the offset is part of the key, so a run stops where that changes.
                     for (const int64_t end = offset + count; offset < end; offset += count) {
                       count = std::min(end, (offset | 0xffffffff) + 1) - offset;
                       context.simd.dropout(
                           operands.in(0) + offset, count, static_cast<uint32_t>(key[0] + offset),
                           static_cast<uint32_t>(key[1] + (offset >> 32)), op.threshold(),
                           static_cast<float>(op.scale()), operands.out() + offset, epilogue);
                       epilogue = shifted(epilogue, count);
                     }
                   });
}

/// Whether the sum leaves just the axis that is last in memory, as a bias's gradient does.
bool sums_columns(const Shape& from, const Shape& to) {
  if (from.rank() < 2) return false;
  const int axis = from.rank() == 4 ? -3 : -1;
  return to.rank() >= -axis && to[axis] == from[axis] && to.count() == to[axis];
}

Kernel column_sums(const Node& node, const Context& context) {
  const int64_t columns = node.outputs[0].shape.count();
  const int64_t rows = node.inputs[0].shape.count() / columns;
  Workspace workspace;
  const ColumnTotals totals(context, workspace, rows, columns);
  return {"column sums", workspace.bytes(),
          [=](const Operands& operands) { totals.sum(operands, operands.in(0), rows, operands.out()); }};
}

/// A reshape between images and rows.
Kernel transpose_images(const Shape& images, bool into_images, const Context& context) {
  const int64_t values = images.count() / images[0];
  const int64_t rows = into_images ? images[1] : values / images[1];
  return {"transpose", 0, [=](const Operands& operands) {
            context.pool.for_ranges(images[0], grain_for(values), [&](int64_t begin, int64_t end) {
              for (int64_t offset = begin * values; offset < end * values; offset += values) {
                context.simd.transpose(operands.in(0) + offset, values / rows, rows, values / rows,
                                       operands.out() + offset, rows);
              }
            });
          }};
}

}  // namespace

std::vector<Kernel> elementwise_kernels(const Node& node, const Context& context) {
  if (node.inputs.empty() || node.outputs.empty() || node.outputs[0].dtype != DType::float32) return {};
  const Shape& from = node.inputs[0].shape;
  const Shape& to = node.outputs[0].shape;
  if (const auto* op = node.op.as<ops::Unary>()) {
    return {in_pieces("unary", node, context,
                      [=, kind = op->kind](const Operands& operands, int64_t offset, int64_t count, auto) {
                        context.simd.unary(kind, operands.in(0) + offset, count, operands.out() + offset);
                      })};
  }
  if (const auto* op = node.op.as<ops::Binary>(); op != nullptr && from == node.inputs[1].shape) {
    return {in_pieces(
        "binary", node, context,
        [=, kind = op->kind](const Operands& operands, int64_t offset, int64_t count, auto epilogue) {
          context.simd.binary(kind, operands.in(0) + offset, operands.in(1) + offset, count,
                              operands.out() + offset, epilogue);
        })};
  }
  if (const auto* op = node.op.as<ops::Dropout>()) return {dropout(node, *op, context)};
  if (node.op.as<ops::SumTo>() != nullptr && sums_columns(from, to)) return {column_sums(node, context)};
  if (node.op.as<ops::Reshape>() != nullptr && from.is_row_major() != to.is_row_major()) {
    return {transpose_images(from.is_row_major() ? to : from, from.is_row_major(), context)};
  }
  return {};
}

}  // namespace plumb::cpu::tuned
