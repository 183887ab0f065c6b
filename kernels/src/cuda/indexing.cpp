#include "cuda/code/indexing.h"

#include <utility>

#include "cuda/kernels.h"
#include "cuda/packings.h"
#include "cuda/walks.h"
#include "indexed.h"
#include "lines.h"
#include "plumb/core/ops/indexing.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

/// Up to here, looking through a line's terms is expected to take less time than four launches over totals.
constexpr int64_t most_searched_terms = 16;

Kernel gather_along(const Node& node, const Context& context, const ops::Gathering& op) {
  const Value& y = node.outputs[0];
  Shape::Index across = node.inputs[0].strides();
  const int64_t stride = std::exchange(across[op.axis], 0);
  const PickArguments sizes{
      .x = {},
      .y = {},
      .places = nullptr,
      .across = walk_of(y.shape, y.strides(), across),
      .to_place = walk_of(y.shape, y.strides(), strides_of_index(node.inputs[1], op.axis)),
      .size = node.inputs[0].shape[op.axis],
      .stride = stride,
      .count = y.shape.count()};
  return {"pick", 0,
          [=](const Operands& at) {
            PickArguments arguments = sizes;
            arguments.x = input_of(node, at, 0);
            arguments.y = output_of(node, at);
            arguments.places = at.in<int64_t>(1);
            context.launch_over(pick_values, sizes.count, arguments);
          },
          node.inputs[1].bytes() + 2 * y.bytes()};
}

Kernel flip_axes(const Node& node, const Context& context, const ops::Flip& op) {
  const Value& y = node.outputs[0];
  const Mirrored from(node.inputs[0], op.axes);
  const Walk walk = walk_of(y.shape, y.strides(), from.strides);
  const int64_t count = y.shape.count();
  return {"mirror", 0, [=, dtype = y.dtype](const Operands& at) {
            context.launch_over(pick_values, count,
                                {.x = {at.in<std::byte>(0) + from.first * size_of(dtype), dtype},
                                 .y = {at.outputs[0], dtype},
                                 .places = nullptr,
                                 .across = walk,
                                 .to_place = {},
                                 .size = 1,
                                 .stride = 0,
                                 .count = count});
          }};
}

Kernel copy_at_places(const Node& node, const Context& context, int axis) {
  const Value& state = node.inputs[0];
  const Value& source = node.inputs[2];
  const Shape slice = state.shape.with(axis, 1);
  const SliceCopyArguments sizes{.state = {},
                                 .source = {},
                                 .places = nullptr,
                                 .in_state = walk_of(slice, state.strides(), state.strides()),
                                 .in_source = walk_of(slice, state.strides(), source.strides()),
                                 .size = state.shape[axis],
                                 .count = source.shape[axis],
                                 .state_stride = state.strides()[axis],
                                 .place_stride = strides_of_index(node.inputs[1], axis)[axis],
                                 .source_stride = source.strides()[axis],
                                 .slice_values = slice.count(),
                                 .parts = Divisor(ceil_div(slice.count(), SliceCopyArguments::part_values))};
  return {"copy slices", 0,
          [=](const Operands& at) {
            SliceCopyArguments arguments = sizes;
            arguments.state = input_of(node, at, 0);
            arguments.places = at.in<int64_t>(1);
            arguments.source = input_of(node, at, 2);
            context.launch_over(copy_slices, sizes.count * sizes.parts.value() * copy_slices.threads,
                                arguments);
          },
          node.inputs[1].bytes() + 2 * source.bytes()};
}

Kernel scatter_along(const Node& node, const Context& context, const ops::ScatterAdd& op) {
  const Lines lines = Lines::of(node, op.axis);
  const int64_t terms = node.inputs[2].shape[op.axis];
  const int64_t results = node.outputs[0].shape.count();
  const auto arguments_for = [=](const Operands& at) {
    return ScatterArguments{.x = input_of(node, at, 0),
                            .source = input_of(node, at, 2),
                            .y = output_of(node, at),
                            .places = at.in<int64_t>(1),
                            .is_list = node.inputs[1].shape.rank() <= 1,
                            .size = Divisor(op.size),
                            .terms = Divisor(terms),
                            .inner = Divisor(lines.inner),
                            .lines = lines.count,
                            .peaks = nullptr,
                            .totals = nullptr,
                            .term_bits = 63 - static_cast<int>(std::bit_width(static_cast<uint64_t>(terms)))};
  };
  if (terms <= most_searched_terms) {
    return {"search", 0,
            [=](const Operands& at) { context.launch_over(scatter_by_search, results, arguments_for(at)); }};
  }

  const bool has_fixed_points = is_floating(node.outputs[0].dtype);
  Workspace workspace;
  const auto totals = workspace.add(sizeof(uint64_t) * results);
  const auto peaks = workspace.add(has_fixed_points ? sizeof(uint32_t) * results : 0);
  return {"integer atomics", workspace.bytes(),
          [=](const Operands& at) {
            ScatterArguments arguments = arguments_for(at);
            arguments.peaks = peaks.at<uint32_t>(at);
            arguments.totals = totals.at<unsigned long long>(at);
            context.clear(at.workspace, workspace.bytes());
            if (has_fixed_points) context.launch_over(find_scatter_peaks, lines.count * terms, arguments);
            context.launch_over(add_scatter_terms, lines.count * terms, arguments);
            context.launch_over(store_scatter_totals, results, arguments);
          },
          operand_bytes(node) + 2 * workspace.bytes()};
}

}  // namespace

std::vector<Kernel> indexing_kernels(const Node& node, const Context& context) {
  if (const auto* op = ops::Gathering::of(node.op)) return {gather_along(node, context, *op)};
  if (const auto* op = node.op.as<ops::Flip>()) return {flip_axes(node, context, *op)};
  if (const auto* op = node.op.as<ops::IndexCopy>()) return {copy_at_places(node, context, op->axis)};
  if (const auto* op = node.op.as<ops::ScatterAdd>()) return {scatter_along(node, context, *op)};
  return {};
}

}  // namespace plumb::cuda
