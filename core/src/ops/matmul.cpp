#include "plumb/core/ops/matmul.h"

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

Tensor product(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
               const Tensor& bias = {}) {
  return apply_op(ops::MatMul{transpose_a, transpose_b}, {a, b, bias})[0];
}

}  // namespace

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
  const Tensor& bias = backward.inputs[2];
  const Tensor& dy = backward.gradients[0];
  return {transpose_a ? product(b, transpose_b, dy, true) : product(dy, false, b, !transpose_b),
          transpose_b ? product(dy, true, a, transpose_a) : product(a, !transpose_a, dy, false),
          bias.defined() ? sum_to(dy, bias.shape()) : Tensor()};
}

double ops::MatMul::flops(const Types& in, const Types& /*out*/) const {
  return 2.0 * static_cast<double>(in[0].shape.count()) *
         static_cast<double>(in[1].shape[transpose_b ? 0 : 1]);
}

std::string ops::MatMul::attributes() const { return {transpose_a ? 'T' : 'N', transpose_b ? 'T' : 'N'}; }

Tensor matmul(const Tensor& a, const Tensor& b) { return product(a, false, b, false); }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Shape& shape = x.shape();
  if (shape.rank() == 2) return product(x, false, weight, true, bias);
  const Tensor y = linear(reshape(x, {shape.count() / shape[-1], shape[-1]}), weight, bias);
  return reshape(y, shape.with(-1, y.shape()[1]));
}

}  // namespace plumb
