#include "functions.h"

#include <nlohmann/json.hpp>
#include <tuple>

#include "plumb/core/attention.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/reductions.h"
#include "plumb/core/resize.h"

namespace plumb::test {

Argument Argument::operator[](size_t index) const { return {value.at(index), tensors}; }

namespace {

auto members(Size2& o) { return std::tie(o.h, o.w); }
auto members(ConvOptions& o) { return std::tie(o.stride, o.padding, o.dilation, o.groups); }
auto members(BatchNormOptions& o) { return std::tie(o.training, o.momentum, o.eps); }
auto members(RecurrentWeights& o) { return std::tie(o.weight_ih, o.weight_hh, o.bias_ih, o.bias_hh); }
auto members(RecurrentState& o) { return std::tie(o.h, o.c); }
auto members(ConvOptions1d& o) { return std::tie(o.stride, o.padding, o.dilation, o.groups); }
auto members(PoolOptions& o) {
  return std::tie(o.kernel, o.stride, o.padding, o.ceil_mode, o.count_include_pad);
}
auto members(InterpolateOptions& o) { return std::tie(o.size, o.scale_factor, o.mode, o.align_corners); }
auto members(CrossEntropyOptions& o) {
  return std::tie(o.weight, o.ignore_index, o.reduction, o.label_smoothing);
}
auto members(TopKOptions& o) { return std::tie(o.largest); }
auto members(VarianceOptions& o) { return std::tie(o.correction, o.keep_axes); }
auto members(PadOptions& o) { return std::tie(o.mode, o.value); }
auto members(AttentionOptions& o) { return std::tie(o.mask, o.is_causal, o.bias, o.scale, o.past); }

template <class T>
T parse(const Argument& argument) {
  const nlohmann::json& value = argument.value;
  if constexpr (std::derived_from<T, Tensor>) {
    return value.is_null() ? Tensor() : argument.tensors.at(value.get<std::string>());
  } else if constexpr (std::same_as<T, double>) {
    return value.is_object() ? std::stod(value.at("number").get<std::string>()) : value.get<double>();
  } else if constexpr (std::is_scalar_v<T>) {
    return value.get<T>();
  } else if constexpr (std::same_as<T, Number>) {
    return value.is_number_integer() ? T(parse<int64_t>(argument)) : T(parse<double>(argument));
  } else if constexpr (std::same_as<T, TensorOrNumber>) {
    return value.is_string() ? T(parse<Tensor>(argument)) : T(parse<Number>(argument));
  } else if constexpr (std::same_as<T, Shape>) {
    return T(parse<std::vector<int64_t>>(argument));
  } else if constexpr (std::same_as<T, Scale2>) {
    return {parse<double>(argument[0]), parse<double>(argument[1])};
  } else if constexpr (requires(T optional) { optional.has_value(); }) {
    return value.is_null() ? T() : T(parse<typename T::value_type>(argument));
  } else if constexpr (std::ranges::range<T>) {
    T list;
    list.reserve(value.size());
    for (size_t i = 0; i < value.size(); ++i) list.push_back(parse<typename T::value_type>(argument[i]));
    return list;
  } else {
    T result{};
    size_t i = 0;
    std::apply([&]<class... Ms>(Ms&... member) { ((member = parse<Ms>(argument[i++])), ...); },
               members(result));
    return result;
  }
}

Tensors results(Tensor result) { return {std::move(result)}; }
Tensors results(Tensors all) { return all; }
Tensors results(const RecurrentResult& result) { return {result.sequence, result.last}; }
Tensors results(const TopKResult& result) { return {result.values, result.indices}; }
Tensors results(const OutputAndState& result) {
  Tensors all{result.output, result.state.h};
  if (result.state.c.defined()) all.push_back(result.state.c);
  return all;
}

template <class Result, class... Parameters>
Call call(Result (*function)(Parameters...)) {
  return [function](const Argument& arguments) {
    return [&]<size_t... I>(std::index_sequence<I...>) -> Tensors {
      if constexpr (std::is_void_v<Result>) {
        function(parse<std::remove_cvref_t<Parameters>>(arguments[I])...);
        return {};
      } else {
        return results(function(parse<std::remove_cvref_t<Parameters>>(arguments[I])...));
      }
    }(std::index_sequence_for<Parameters...>{});
  };
}

using X = const Tensor&;
using Sizes = const std::vector<int64_t>&;
using Operand = const TensorOrNumber&;

/// Of an operator that also takes a number on its left.
template <class Operator>
Call either_side(Operator function) {
  return [function](const Argument& a) -> Tensors {
    if (a[0].value.is_string()) return {function(parse<Tensor>(a[0]), parse<TensorOrNumber>(a[1]))};
    return {function(parse<Number>(a[0]), parse<Tensor>(a[1]))};
  };
}

}  // namespace

const std::map<std::string, Call>& functions() {
  static const std::map<std::string, Call> all{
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
      {"tril", call(tril)},
      {"relu", call(relu)},
      {"leaky_relu", call(leaky_relu)},
      {"tanh", call(tanh)},
      {"sigmoid", call(sigmoid)},
      {"softplus", call(softplus)},
      {"silu", call(silu)},
      {"gelu", call(gelu)},
      {"as_float", call(as_float)},
      {"one_hot", call(one_hot)},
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
      {"arange", call(+[](int64_t count, DType dtype) { return arange(count, dtype); })},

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

      {"constant", call(+[](X like, double value) { return constant(like.type(), value); })},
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
      {"split", call(split)},
      {"split_with_sizes", call(split_with_sizes)},
      {"unbind", call(unbind)},
      {"detach", call(+[](X x) { return x * detach(x); })},
      {"assign", call(assign)},
      {"embedding", call(embedding)},
      {"gather", call(gather)},
      {"scatter_add", call(scatter_add)},
      {"index_select", call(index_select)},
      {"index_copy", call(index_copy)},
      {"pad", call(pad)},
      {"roll", call(+[](X x, Sizes shifts, const std::vector<int>& axes) {
         return axes.size() == 1 ? roll(x, shifts[0], axes[0]) : roll(x, shifts, axes);
       })},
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
      {"dropout", call(dropout)},
      {"scaled_dot_product_attention", call(scaled_dot_product_attention)},
      {"recurrent", call(recurrent)},
      {"recurrent_from", call(recurrent_from)},
      {"conv1d", call(conv1d)},
      {"adaptive_avg_pool2d", call(adaptive_avg_pool2d)},
      {"adaptive_max_pool2d", call(adaptive_max_pool2d)},
      {"interpolate", call(interpolate)},
      {"rms_norm", call(rms_norm)},
      {"group_norm", call(group_norm)},
      {"cross_entropy",
       call(+[](X x, X labels, const CrossEntropyOptions& o) { return CrossEntropyLoss(o)(x, labels); })},
      {"mse", call(mse)},
      {"l1_loss", call(l1_loss)},
      {"binary_cross_entropy_with_logits", call(binary_cross_entropy_with_logits)},
  };
  return all;
}

}  // namespace plumb::test
