#include "graph/functions.h"

namespace plumb::graph {
namespace {

using X = const TensorArg&;
using Sizes = const std::vector<int64_t>&;
using Operand = const TensorOrNumber&;

/// Of an operator that also takes a number on its left.
template <class Operator>
Call either_side(Operator function) {
  return [function](const Argument& arguments) {
    return arguments[0].is_name() ? call_with<X, Operand>(arguments, function)
                                  : call_with<Number, X>(arguments, function);
  };
}

Tensor counted_arange(Frame& frame, int64_t count, DType dtype) {
  frame.count_up_to(count);
  return arange(count, dtype);
}

Tensor counted_one_hot(Frame& frame, X ids, int64_t classes) {
  frame.count_up_to(classes);
  return one_hot(ids, classes);
}

Tensor counted_tril(Frame& frame, X x) {
  if (x.shape().rank() >= 2) frame.count_up_to(x.shape()[-2] + x.shape()[-1]);
  return tril(x);
}

Tensor filled(const Shape& shape, double value) { return constant({shape, DType::float32}, value); }

Tensor uniform(Frame& frame, const Shape& shape) {
  const Tensor means = filled(shape, 0.5);
  return frame.generator.defined() ? rand_like(means, frame.generator) : means;
}

Tensor normal(Frame& frame, const Shape& shape) {
  const Tensor means = filled(shape, 0);
  return frame.generator.defined() ? randn_like(means, frame.generator) : means;
}

Tensor bernoulli(Frame& frame, const Shape& shape, Operand probability) {
  const auto* each = std::get_if<Tensor>(&probability.value);
  const Tensor means = each != nullptr ? broadcast_to(detach(as_float(*each)), shape)
                                       : filled(shape, std::get<Number>(probability.value).real());
  return frame.generator.defined() ? as_float(rand_like(means, frame.generator) < probability) : means;
}

Tensor drop(Frame& frame, X x, double rate) {
  return frame.generator.defined() ? dropout(x, rate, frame.generator) : Tensor(x);
}

Tensor attend(Frame& frame, X query, X key, X value, AttentionOptions options) {
  if (!frame.generator.defined()) options.dropout = 0;
  if (options.dropout != 0) options.generator = frame.generator;
  return scaled_dot_product_attention(query, key, value, options);
}

}  // namespace

const Functions& functions() {
  static const Functions all{
      {"add", either_side(std::plus())},
      {"sub", either_side(std::minus())},
      {"mul", either_side(std::multiplies())},
      {"div", either_side(std::divides())},
      {"neg", call(+[](X x) { return -x; })},
      {"gt", call(+[](X a, Operand b) { return a > b; })},
      {"lt", call(+[](X a, Operand b) { return a < b; })},
      {"ge", call(+[](X a, Operand b) { return a >= b; })},
      {"le", call(+[](X a, Operand b) { return a <= b; })},
      {"abs", call(abs)},
      {"exp", call(exp)},
      {"log", call(log)},
      {"sqrt", call(sqrt)},
      {"square", call(square)},
      {"sin", call(sin)},
      {"cos", call(cos)},
      {"erf", call(erf)},
      {"maximum", call(maximum)},
      {"minimum", call(minimum)},
      {"clamp", call(clamp)},
      {"where", call(where)},
      {"masked_fill", call(masked_fill)},
      {"tril", call_in_frame(counted_tril)},
      {"relu", call(relu)},
      {"leaky_relu", call(leaky_relu)},
      {"clipped_relu", call(clipped_relu)},
      {"tanh", call(tanh)},
      {"sigmoid", call(sigmoid)},
      {"softplus", call(softplus)},
      {"silu", call(silu)},
      {"gelu", call(gelu)},
      {"as_float", call(as_float)},
      {"one_hot", call_in_frame(counted_one_hot)},
      {"pow", either_side([](const auto& a, const auto& b) { return pow(a, b); })},
      {"floor_divide", call(floor_divide)},
      {"remainder", call(remainder)},
      {"floor", call(floor)},
      {"log1p", call(log1p)},
      {"rsqrt", call(rsqrt)},
      {"reciprocal", call(reciprocal)},
      {"eq", call(eq)},
      {"ne", call(ne)},
      {"logical_and", call(logical_and)},
      {"logical_or", call(logical_or)},
      {"logical_not", call(logical_not)},
      {"gelu_tanh", call(gelu_tanh)},
      {"hardswish", call(hardswish)},
      {"hardsigmoid", call(hardsigmoid)},
      {"cast", call(cast)},
      {"arange", call_in_frame(counted_arange)},

      {"softmax", call(softmax)},
      {"log_softmax", call(log_softmax)},
      {"sum", call(sum)},
      {"mean", call(mean)},
      {"sum_to", call(sum_to)},
      {"max",
       call(+[](X x, int axis, bool keep) { return Tensors{max(x, axis, keep), argmax(x, axis, keep)}; })},
      {"argmax", call(argmax)},
      {"min",
       call(+[](X x, int axis, bool keep) { return Tensors{min(x, axis, keep), argmin(x, axis, keep)}; })},
      {"argmin", call(argmin)},
      {"amax", call(amax)},
      {"amin", call(amin)},
      {"topk", call(topk)},
      {"any", call(any)},
      {"all", call(plumb::all)},
      {"var", call(var)},
      {"stddev", call(stddev)},
      {"logsumexp", call(logsumexp)},
      {"cumsum", call(cumsum)},

      {"constant",
       call(+[](const Shape& shape, DType dtype, double value) { return constant({shape, dtype}, value); })},
      {"broadcast_to", call(broadcast_to)},
      {"reshape", call(+[](X x, Sizes sizes) { return reshape(x, sizes); })},
      {"flatten", call(flatten)},
      {"unsqueeze", call(unsqueeze)},
      {"squeeze", call(squeeze)},
      {"permute", call(permute)},
      {"transpose", call(transpose)},
      {"concat", call(+[](const Tensors& parts, int axis) { return concat(parts, axis); })},
      {"stack", call(+[](const Tensors& parts, int axis) { return stack(parts, axis); })},
      {"slice", call(slice)},
      {"select", call(select)},
      {"split_with_sizes", call(split_with_sizes)},
      {"detach", call(detach)},
      {"assign", call(assign)},
      {"embedding", call(embedding)},
      {"gather", call(gather)},
      {"scatter_add", call(scatter_add)},
      {"index_select", call(index_select)},
      {"pad", call(pad)},
      {"roll", call(+[](X x, Sizes shifts, const std::vector<int>& axes) { return roll(x, shifts, axes); })},
      {"flip", call(flip)},

      {"matmul", call(matmul)},
      {"linear", call(linear)},
      {"conv2d", call(conv2d)},
      {"conv_transpose2d", call(conv_transpose2d)},
      {"max_pool2d", call(max_pool2d)},
      {"avg_pool2d", call(avg_pool2d)},
      {"global_avg_pool", call(global_avg_pool)},
      {"batch_norm", call(batch_norm)},
      {"layer_norm", call(layer_norm)},
      {"scaled_dot_product_attention", call_in_frame(attend)},
      {"recurrent", call(recurrent)},
      {"recurrent_from", call(recurrent_from)},
      {"plain_recurrent", call(plain_recurrent)},
      {"conv1d", call(conv1d)},
      {"adaptive_avg_pool2d", call(adaptive_avg_pool2d)},
      {"adaptive_max_pool2d", call(adaptive_max_pool2d)},
      {"interpolate", call(interpolate)},
      {"rms_norm", call(rms_norm)},
      {"group_norm", call(group_norm)},
      {"local_response_norm", call(local_response_norm)},
      {"cross_entropy",
       call(+[](X x, X labels, const CrossEntropyOptions& o) { return CrossEntropyLoss(o)(x, labels); })},
      {"ctc_loss", call(ctc_loss)},
      {"mse", call(mse)},
      {"l1_loss", call(l1_loss)},
      {"binary_cross_entropy_with_logits", call(binary_cross_entropy_with_logits)},

      {"dropout", call_in_frame(drop)},
      {"rand", call_in_frame(uniform)},
      {"randn", call_in_frame(normal)},
      {"bernoulli", call_in_frame(bernoulli)},
  };
  return all;
}

}  // namespace plumb::graph
