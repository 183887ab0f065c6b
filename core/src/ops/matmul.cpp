#include "plumb/core/ops/matmul.h"

#include <algorithm>

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

Tensor product(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
               const Tensor& bias = {}) {
  const ops::MatMul op{transpose_a, transpose_b};
  return a.shape().rank() == 3 && b.shape().rank() == 3 ? apply_op(ops::BatchedMatMul{op}, {a, b})[0]
                                                        : apply_op(op, {a, b, bias})[0];
}

Shape leading_axes(const Shape& matrices) { return Shape(std::span(matrices.begin(), matrices.end() - 2)); }

Shape matrices_of(const Shape& leading, int64_t rows, int64_t columns) {
  std::vector<int64_t> sizes(leading.begin(), leading.end());
  sizes.insert(sizes.end(), {rows, columns});
  return Shape(sizes);
}

/// As [leading.count(), rows, columns].
Tensor in_one_stack(const Tensor& x, const Shape& leading) {
  const Shape all = matrices_of(leading, x.shape()[-2], x.shape()[-1]);
  return reshape(all.count() == x.shape().count() ? x : broadcast_to(x, all),
                 {leading.count(), all[-2], all[-1]});
}

}  // namespace

std::optional<ops::StoredMatrix> ops::StoredMatrix::of(const Shape& shape, const Shape::Index& strides) {
  const int last = shape.rank() - 1;
  const int64_t batch_stride = last == 2 && shape[0] > 1 ? strides[0] : 0;
  for (const auto& [inner, outer] : {std::pair(last, last - 1), std::pair(last - 1, last)}) {
    const int64_t stride = shape[outer] == 1 ? shape[inner] : strides[outer];
    if ((shape[inner] == 1 || strides[inner] == 1) && stride >= shape[inner])
      return StoredMatrix{inner != last, stride, batch_stride};
  }
  return std::nullopt;
}

ops::StoredMatrix ops::MatMul::stored(const Value& operand, int factor) const {
  std::optional<StoredMatrix> matrix = StoredMatrix::of(operand.shape, operand.strides());
  if (!matrix) throw Error("a product cannot read a matrix with the strides " + operand.view_text());
  matrix->by_columns = matrix->by_columns != (factor == 0 ? transpose_a : transpose_b);
  return *matrix;
}

Types ops::MatMul::infer(const Types& in) const {
  const TensorType& a = in.at(0);
  const TensorType& b = in.at(1);
  require_floating(a, "the first operand");
  require(a.shape.rank() == 2 && b.shape.rank() == 2 && a.dtype == b.dtype,
          "it takes two matrices of one type");
  const int64_t inner_a = a.shape[transpose_a ? 0 : 1];
  const int64_t inner_b = b.shape[transpose_b ? 1 : 0];
  require(inner_a == inner_b, "the inner sizes, {} and {}, differ", inner_a, inner_b);
  const int64_t columns = b.shape[transpose_b ? 0 : 1];
  require_optional(in.at(2), {{columns}, a.dtype}, "the bias");
  return {{{a.shape[transpose_a ? 1 : 0], columns}, a.dtype}};
}

void ops::MatMul::reference(Arrays& in, Arrays& out) const {
  Array& a = in[0];
  Array& b = in[1];
  const int64_t inner = a.shape[transpose_a ? 0 : 1];
  for (int64_t i = 0; i < out[0].shape[0]; ++i) {
    for (int64_t j = 0; j < out[0].shape[1]; ++j) {
      double sum = in[2].present() ? in[2](j) : 0;
      for (int64_t k = 0; k < inner; ++k)
        sum += (transpose_a ? a(k, i) : a(i, k)) * (transpose_b ? b(j, k) : b(k, j));
      out[0](i, j) = sum;
    }
  }
}

Tensors ops::MatMul::gradient(const Backward& backward) const {
  const Tensor& a = backward.inputs[0];
  const Tensor& b = backward.inputs[1];
  const Tensor bias = backward.inputs.size() > 2 ? backward.inputs[2] : Tensor();
  const Tensor& dy = backward.gradients[0];
  return {transpose_a ? product(b, transpose_b, dy, true) : product(dy, false, b, !transpose_b),
          transpose_b ? product(dy, true, a, transpose_a) : product(a, !transpose_a, dy, false),
          bias.defined() ? sum_to(dy, bias.shape()) : Tensor()};
}

double ops::MatMul::flops(const Types& in, const Types& /*out*/) const {
  return 2.0 * static_cast<double>(in[0].shape.count()) *
         static_cast<double>(in[1].shape[transpose_b ? 0 : 1]);
}

InputRule ops::MatMul::input(int index, const Types& in) const {
  return index == 1 ? InputRule::factor(in[1].shape[transpose_b ? -1 : -2])
                    : InputRule{InputRule::activation};
}

std::string ops::MatMul::attributes() const { return {transpose_a ? 'T' : 'N', transpose_b ? 'T' : 'N'}; }

Types ops::BatchedMatMul::infer(const Types& in) const {
  const Shape& a = in.at(0).shape;
  const Shape& b = in.at(1).shape;
  require(a.rank() == 3 && b.rank() == 3 && a[0] == b[0], "it takes two stacks of equally many matrices");
  const TensorType y = each.infer({{{a[1], a[2]}, in[0].dtype}, {{b[1], b[2]}, in[1].dtype}, {}})[0];
  return {{{a[0], y.shape[0], y.shape[1]}, y.dtype}};
}

void ops::BatchedMatMul::reference(Arrays& in, Arrays& out) const {
  for (int64_t index = 0; index < out[0].shape[0]; ++index) {
    const auto matrix_of = [&](const Array& stack) {
      Array matrix({stack.shape[1], stack.shape[2]});
      std::copy_n(&stack.values[index * stack.strides[0]], matrix.values.size(), matrix.values.begin());
      return matrix;
    };
    Arrays operands{matrix_of(in[0]), matrix_of(in[1]), {}};
    Arrays result{matrix_of(out[0])};
    each.reference(operands, result);
    std::ranges::copy(result[0].values, &out[0](index, 0, 0));
  }
}

Tensors ops::BatchedMatMul::gradient(const Backward& backward) const {
  const Tensors parts = each.gradient(backward);
  return {parts[0], parts[1]};
}

double ops::BatchedMatMul::flops(const Types& in, const Types& /*out*/) const {
  return 2.0 * static_cast<double>(in[0].shape.count()) *
         static_cast<double>(in[1].shape[each.transpose_b ? 1 : 2]);
}

Tensor matmul(const TensorArg& a, const Tensor& b) {
  const Shape& left = a.shape();
  const Shape& right = b.shape();
  if (left.rank() < 2 || right.rank() < 2 || left.rank() + right.rank() == 4)
    return product(a, false, b, false);
  require(left[-1] == right[-2], "matmul({}, {}): the inner sizes, {} and {}, differ", a.type().text(),
          b.type().text(), left[-1], right[-2]);
  if (right.rank() == 2)
    return reshape(matmul(reshape(a, {left.count() / left[-1], left[-1]}), b), left.with(-1, right[1]));
  const Shape leading = broadcast_shapes(leading_axes(left), leading_axes(right));
  return reshape(product(in_one_stack(a, leading), false, in_one_stack(b, leading), false),
                 matrices_of(leading, left[-2], right[-1]));
}

Tensor linear(const TensorArg& x, const Tensor& weight, const Tensor& bias) {
  const Shape& shape = x.shape();
  require(shape.rank() > 0 && weight.shape().rank() == 2 && shape[-1] == weight.shape()[1],
          "linear({}, {}): the input's last axis must match the weight's, which is [out, in]",
          x.type().text(), weight.type().text());
  if (shape.rank() == 2) return product(x, false, weight, true, bias);
  const Tensor y = linear(reshape(x, {shape.count() / shape[-1], shape[-1]}), weight, bias);
  return reshape(y, shape.with(-1, y.shape()[1]));
}

}  // namespace plumb
