#include "cuda/code/movement.h"

#include <numeric>

#include "cuda/kernels.h"
#include "cuda/walks.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/movement.h"

namespace plumb::cuda {
namespace {

/// With fewer rows or columns a tile is mostly empty, and a plain copy's strides stay within cache lines.
constexpr int64_t fewest_tiled_lines = 8;

void* advanced(void* address, int64_t bytes) { return static_cast<std::byte*>(address) + bytes; }

/// The largest unit that divides `bytes`.
int unit_for(int64_t bytes) { return static_cast<int>(std::gcd(bytes, largest_unit_bytes)); }

/// Fills a dense block, laid out by `order`, from values that lie anywhere.
class StridedCopy {
 public:
  StridedCopy(const Context& context, const Value& from, const Shape::Index& order)
      : context_(context),
        walk_(walk_of(from.shape, order, from.strides())),
        count_(from.shape.count()),
        unit_bytes_(static_cast<int>(size_of(from.dtype))),
        tiled_(is_transposition()) {
    const int aligned = unit_for(from.offset() * unit_bytes_);
    while (2 * unit_bytes_ <= aligned && moves_in_packs(walk_, 2)) double_unit();
  }

  std::string name() const { return tiled_ ? "transpose" : "copy"; }

  void enqueue(void* to, void* from) const {
    if (!tiled_) return context_.launch_over(copy_units, count_, {to, from, walk_, count_, unit_bytes_});
    const Divisor row_tiles(ceil_div(rows(), TransposeArguments::tile));
    const Divisor column_tiles(ceil_div(columns(), TransposeArguments::tile));
    context_.launch(transpose_tiles, count_ / (rows() * columns()) * row_tiles.value() * column_tiles.value(),
                    {to, from, rows(), columns(), row_tiles, column_tiles, unit_bytes_});
  }

 private:
  /// Of the source, if it is transposed.
  int64_t rows() const { return walk_.axes[0].size.value(); }
  int64_t columns() const { return walk_.axes[1].size.value(); }

  bool is_transposition() const {
    const bool whole_matrices =
        walk_.rank == 2 || (walk_.rank == 3 && walk_.axes[2].stride == rows() * columns());
    return whole_matrices && walk_.axes[0].stride == columns() && walk_.axes[1].stride == 1 &&
           std::min(rows(), columns()) >= fewest_tiled_lines;
  }

  void double_unit() {
    unit_bytes_ *= 2;
    count_ /= 2;
    walk_.axes[0].size = Divisor(walk_.axes[0].size.value() / 2);
    for (Walk::Axis& axis : std::span(walk_.axes).subspan(1)) axis.stride /= 2;
  }

  Context context_;
  Walk walk_;
  int64_t count_;
  int unit_bytes_;
  bool tiled_;
};

Kernel copying(const Node& node, const Context& context) {
  const StridedCopy copy(context, node.inputs[0], node.outputs[0].strides());
  return {copy.name(), 0, [=](const Operands& at) { copy.enqueue(at.outputs[0], at.inputs[0]); }};
}

Kernel assignment(const Value& state, const Context& context) {
  const StridedCopy copy(context, state, state.strides());
  return {"copy", 0, [=](const Operands& at) { copy.enqueue(at.inputs[0], at.inputs[1]); }};
}

/// In memory every part is a matrix with the same number of rows: one for each index of the outer axes.
Kernel joining(const Node& node, const Context& context, int axis) {
  const Value& y = node.outputs[0];
  const int64_t slab_bytes = y.strides()[axis] * static_cast<int64_t>(size_of(y.dtype));
  const int64_t rows = y.shape.count() / (y.shape[axis] * y.strides()[axis]);
  int unit = largest_unit_bytes;
  for (const Value& part : node.inputs) unit = std::min(unit, unit_for(part.shape[axis] * slab_bytes));
  const auto columns_of = [=](const TensorType& part) { return part.shape[axis] * slab_bytes / unit; };

  return {"join", 0, [=](const Operands& at) {
            JoinArguments arguments{};
            arguments.to = at.outputs[0];
            arguments.stride = columns_of(node.outputs[0]);
            arguments.unit_bytes = unit;
            for (size_t first = 0; first < at.inputs.size(); first += JoinArguments::most_parts) {
              int64_t columns = 0;
              for (size_t part = first; part < std::min(first + JoinArguments::most_parts, at.inputs.size());
                   ++part) {
                const int64_t end = columns + columns_of(node.inputs[part]);
                arguments.parts[part - first] = {at.inputs[part], columns, end};
                columns = end;
              }
              arguments.columns = Divisor(columns);
              arguments.count = rows * columns;
              context.launch_over(join_rows, arguments.count, arguments);
              arguments.to = advanced(arguments.to, columns * unit);
            }
          }};
}

template <class T>
uint64_t repeated(T value) {
  std::array<T, sizeof(uint64_t) / sizeof(T)> values;
  values.fill(value);
  return std::bit_cast<uint64_t>(values);
}

uint64_t pattern_of(DType type, double value) {
  switch (type) {
    case DType::int32:
      return repeated(static_cast<int32_t>(value));
    case DType::int64:
      return repeated(static_cast<int64_t>(value));
    case DType::boolean:
      return repeated(static_cast<uint8_t>(value != 0));
    case DType::uint8:
      return repeated(static_cast<uint8_t>(value));
    case DType::float16:
      return repeated(Float16(static_cast<float>(value)));
    case DType::bfloat16:
      return repeated(BFloat16(static_cast<float>(value)));
    default:
      return repeated(static_cast<float>(value));
  }
}

Kernel filling(const TensorType& y, const Context& context, double value) {
  const uint64_t pattern = pattern_of(y.dtype, value);
  const int unit = unit_for(static_cast<int64_t>(y.bytes()));
  const int64_t count = static_cast<int64_t>(y.bytes()) / unit;
  return {"fill", 0, [=](const Operands& at) {
            context.launch_over(fill_units, count, {at.outputs[0], pattern, count, unit});
          }};
}

}  // namespace

std::vector<Kernel> movement_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Fill>()) return {filling(node.outputs[0], context, op->value)};
  if (node.op.is<ops::Assign>()) return {assignment(node.inputs[0], context)};
  if (node.op.is<ops::Copy>()) return {copying(node, context)};
  if (const auto* op = node.op.as<ops::Concat>()) return {joining(node, context, op->axis)};
  return {};
}

}  // namespace plumb::cuda
