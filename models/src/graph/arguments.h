#pragma once

#include <functional>
#include <optional>
#include <span>
#include <tuple>

#include "json.h"
#include "plumb/core/attention.h"
#include "plumb/core/ctc.h"
#include "plumb/core/functions.h"
#include "plumb/core/indexing.h"
#include "plumb/core/local_response_norm.h"
#include "plumb/core/plain_recurrent.h"
#include "plumb/core/reductions.h"
#include "plumb/core/resize.h"

// From the arguments of a graph file's node to those of a C++ function.

namespace plumb::graph {

/// Of sizes, tensors or results.
inline constexpr size_t max_list = 4096;

/// What the calls of one forward pass share.
struct Frame {
  /// Throws InputError for a name that stands for nothing.
  std::function<Tensor(const std::string& name)> find;
  int64_t rows = 1;
  /// Undefined if each draw is to give its mean.
  Tensor generator{};
  /// The values of the real tensors that functions have made so far.
  int64_t counted = 0;

  /// Call it before a function that makes a real tensor of `count` values while it is traced.
  void count_up_to(int64_t count);
};

/// One argument, or the list of them all. Each reader throws InputError for a value of another kind.
struct Argument {
  const Json& json;
  Frame& frame;

  bool is_null() const { return json.as<std::nullptr_t>() != nullptr; }
  bool is_name() const { return json.as<std::string>() != nullptr; }
  /// Of a list, which may have at most `most` items.
  size_t size(size_t most) const;
  /// Null past the end of the list.
  Argument operator[](size_t index) const;

  Tensor tensor() const;
  Number number() const;
  int64_t whole() const;
  int axis() const;
  bool flag() const;
  size_t choice(std::initializer_list<std::string_view> names) const;
  [[noreturn]] void refuse(std::string_view wanted) const;
};

inline auto members(ConvOptions& o) { return std::tie(o.stride, o.padding, o.dilation, o.groups); }
inline auto members(ConvOptions1d& o) { return std::tie(o.stride, o.padding, o.dilation, o.groups); }
inline auto members(BatchNormOptions& o) { return std::tie(o.training, o.momentum, o.eps); }
inline auto members(RecurrentWeights& o) { return std::tie(o.weight_ih, o.weight_hh, o.bias_ih, o.bias_hh); }
inline auto members(RecurrentState& o) { return std::tie(o.h, o.c); }
inline auto members(PoolOptions& o) {
  return std::tie(o.kernel, o.stride, o.padding, o.ceil_mode, o.count_include_pad);
}
inline auto members(InterpolateOptions& o) {
  return std::tie(o.size, o.scale_factor, o.mode, o.align_corners);
}
inline auto members(CrossEntropyOptions& o) {
  return std::tie(o.weight, o.ignore_index, o.reduction, o.label_smoothing);
}
inline auto members(CtcOptions& o) { return std::tie(o.blank, o.reduction, o.zero_infinity); }
inline auto members(LocalResponseOptions& o) { return std::tie(o.alpha, o.beta, o.k); }
inline auto members(TopKOptions& o) { return std::tie(o.largest); }
inline auto members(VarianceOptions& o) { return std::tie(o.correction, o.keep_axes); }
inline auto members(PadOptions& o) { return std::tie(o.mode, o.value); }
inline auto members(AttentionOptions& o) { return std::tie(o.mask, o.is_causal, o.bias, o.scale, o.dropout); }

template <class T>
concept Optional = requires(T optional) { optional.has_value(); };

template <class T>
T parse(const Argument& argument) {
  if constexpr (std::same_as<T, TensorArg>) {
    return argument.tensor();
  } else if constexpr (std::same_as<T, Tensor>) {
    return argument.is_null() ? Tensor() : argument.tensor();
  } else if constexpr (std::same_as<T, TensorOrNumber>) {
    return argument.is_name() ? T(argument.tensor()) : T(argument.number());
  } else if constexpr (std::same_as<T, Number>) {
    return argument.number();
  } else if constexpr (std::same_as<T, double>) {
    return argument.number().real();
  } else if constexpr (std::same_as<T, int64_t>) {
    return argument.whole();
  } else if constexpr (std::same_as<T, int>) {
    return argument.axis();
  } else if constexpr (std::same_as<T, bool>) {
    return argument.flag();
  } else if constexpr (std::same_as<T, DType>) {
    const size_t choice = argument.choice({"float32", "int64", "bool"});
    return std::array{DType::float32, DType::int64, DType::boolean}[choice];
  } else if constexpr (std::same_as<T, Cell>) {
    return static_cast<T>(argument.choice({"lstm", "gru"}));
  } else if constexpr (std::same_as<T, Nonlinearity>) {
    return static_cast<T>(argument.choice({"tanh", "relu"}));
  } else if constexpr (std::same_as<T, PadMode>) {
    return static_cast<T>(argument.choice({"constant", "reflect", "replicate", "circular"}));
  } else if constexpr (std::same_as<T, Interpolation>) {
    return static_cast<T>(argument.choice({"nearest", "bilinear"}));
  } else if constexpr (std::same_as<T, Reduction>) {
    return static_cast<T>(argument.choice({"mean", "sum", "none"}));
  } else if constexpr (std::same_as<T, Shape>) {
    return T(parse<std::vector<int64_t>>(argument));
  } else if constexpr (std::same_as<T, Size2> || std::same_as<T, Scale2>) {
    using Side = decltype(T::h);
    if (argument.json.as<Json::List>() == nullptr) return T(parse<Side>(argument));
    if (argument.size(2) != 2) argument.refuse("[height, width]");
    return {parse<Side>(argument[0]), parse<Side>(argument[1])};
  } else if constexpr (Optional<T>) {
    return argument.is_null() ? T() : T(parse<typename T::value_type>(argument));
  } else if constexpr (std::ranges::range<T>) {
    using Item = std::conditional_t<std::same_as<T, Tensors>, TensorArg, typename T::value_type>;
    T list(argument.size(std::same_as<Item, int> ? 2 * Shape::max_rank : max_list));
    for (size_t i = 0; i < list.size(); ++i) list[i] = parse<Item>(argument[i]);
    return list;
  } else {
    T options{};
    if (argument.is_null()) return options;
    const size_t given = argument.size(std::tuple_size_v<decltype(members(options))>);
    size_t next = 0;
    const auto read = [&]<class Member>(Member& member) {
      const size_t index = next++;
      if (index < given && (Optional<Member> || !argument[index].is_null()))
        member = parse<Member>(argument[index]);
    };
    std::apply([&](auto&... member) { (read(member), ...); }, members(options));
    return options;
  }
}

inline Tensors results(Tensor result) { return {std::move(result)}; }
inline Tensors results(Tensors all) { return all; }
inline Tensors results(const RecurrentResult& result) { return {result.sequence, result.last}; }
inline Tensors results(const TopKResult& result) { return {result.values, result.indices}; }
inline Tensors results(const OutputAndState& result) {
  Tensors all{result.output, result.state.h};
  if (result.state.c.defined()) all.push_back(result.state.c);
  return all;
}

using Call = std::function<Tensors(const Argument& arguments)>;

/// What is parsed for a parameter. A TensorArg notes a line for as long as it lives, so none is kept.
template <class Parameter, class T = std::remove_cvref_t<Parameter>>
auto parse_parameter(const Argument& argument) {
  if constexpr (std::same_as<T, TensorArg>) {
    return argument.tensor();
  } else {
    return parse<T>(argument);
  }
}

template <class... Parameters>
Tensors call_with(const Argument& arguments, const auto& function) {
  arguments.size(sizeof...(Parameters));
  return [&]<size_t... I>(std::index_sequence<I...>) -> Tensors {
    // Braces fix the order, so every compiler finds the same fault first.
    const std::tuple<decltype(parse_parameter<Parameters>(arguments))...> parsed{
        parse_parameter<Parameters>(arguments[I])...};
    if constexpr (std::is_void_v<decltype(function(std::get<I>(parsed)...))>) {
      function(std::get<I>(parsed)...);
      return {};
    } else {
      return results(function(std::get<I>(parsed)...));
    }
  }(std::index_sequence_for<Parameters...>{});
}

template <class Result, class... Parameters>
Call call(Result (*function)(Parameters...)) {
  return [function](const Argument& arguments) { return call_with<Parameters...>(arguments, function); };
}

/// Of a function that also takes the frame.
template <class Result, class... Parameters>
Call call_in_frame(Result (*function)(Frame&, Parameters...)) {
  return [function](const Argument& arguments) {
    return call_with<Parameters...>(
        arguments, [&](const auto&... parsed) { return function(arguments.frame, parsed...); });
  };
}

}  // namespace plumb::graph
