#include "shape_nodes.h"

#include <algorithm>
#include <charconv>
#include <fmt/format.h>

#include "plumb/core/attention.h"
#include "plumb/core/autodiff.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/update.h"
#include "plumb/core/plan.h"

namespace plumb::race {
namespace {

/// Reads a row's fields, and remembers which were asked for.
class Fields {
 public:
  explicit Fields(const ShapeRow& row) : fields_(row.fields) {}

  bool has(const std::string& name) const { return fields_.contains(name); }

  std::string word(const std::string& name, const std::vector<std::string>& choices,
                   const std::string& fallback = "") {
    const std::string value = text(name, fallback);
    if (std::ranges::find(choices, value) == choices.end())
      throw InputError(fmt::format("'{}' is '{}'; use one of {}", name, value, fmt::join(choices, ", ")));
    return value;
  }

  bool flag(const std::string& name) {
    const std::string value = word(name, {"0", "1", "false", "true", "n", "t"}, "0");
    return value == "1" || value.starts_with('t');
  }

  /// At least 1, or 0 if that is the fallback.
  int64_t number(const std::string& name, std::optional<int64_t> fallback = {}) {
    const std::string value = text(name, fallback ? std::to_string(*fallback) : "");
    const double least = fallback == 0 ? 0 : 1;
    constexpr int64_t most = std::numeric_limits<int32_t>::max();
    // As a real number, since spreadsheets write 16.0 and 5.00E+05.
    double parsed = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
    if (error != std::errc() || end != value.data() + value.size() || !(parsed >= least && parsed <= most) ||
        parsed != static_cast<double>(static_cast<int64_t>(parsed))) {
      throw InputError(
          fmt::format("'{}' is '{}'; it must be a whole number from {} to {}", name, value, least, most));
    }
    return static_cast<int64_t>(parsed);
  }

  /// From NAME_h and NAME_w, or from NAME for both.
  Size2 size(const std::string& name, std::optional<Size2> fallback = {}) {
    if (has(name)) fallback = number(name, fallback ? std::optional(fallback->h) : std::nullopt);
    if (!fallback) return {number(name + "_h"), number(name + "_w")};
    return {number(name + "_h", fallback->h), number(name + "_w", fallback->w)};
  }

  void refuse_the_rest() const {
    for (const auto& [name, value] : fields_) {
      if (std::ranges::find(asked_, name) == asked_.end() && name != "name" && name != "note")
        throw InputError(
            fmt::format("unknown field '{}'; this op takes {}, name, note", name, fmt::join(asked_, ", ")));
    }
  }

 private:
  std::string text(const std::string& name, const std::string& fallback) {
    asked_.push_back(name);
    if (has(name)) return fields_.at(name);
    if (fallback.empty()) throw InputError(fmt::format("'{}' is missing", name));
    return fallback;
  }

  const std::map<std::string, std::string>& fields_;
  std::vector<std::string> asked_;
};

/// An op's operands, and how to apply it to them.
struct Call {
  std::vector<Shape> operands;
  StepFunction function;
};

template <class Function>
Call with_gradients(std::vector<Shape> operands, const Function& function) {
  return {std::move(operands), [=](const Tensors& in) {
            const Tensor result = function(in);
            Tensors results = gradients(sum(result), in);
            results.push_back(result);
            return results;
          }};
}

Call gemm(Fields& fields) {
  int64_t m = fields.number("m");
  int64_t n = fields.number("n");
  const int64_t k = fields.number("k");
  ops::MatMul op{fields.flag("a_t"), fields.flag("b_t")};
  // A column-major product is the row-major one of the same operands in the other order.
  if (fields.word("order", {"column", "row"}, "column") == "column") {
    std::swap(m, n);
    std::swap(op.transpose_a, op.transpose_b);
  }
  return {{op.transpose_a ? Shape{k, m} : Shape{m, k}, op.transpose_b ? Shape{n, k} : Shape{k, n}},
          [=](const Tensors& in) { return apply_op(op, {in[0], in[1], {}}); }};
}

Shape images(Fields& fields) {
  return {fields.number("n"), fields.number("c"), fields.number("h"), fields.number("w")};
}

Call convolution(Fields& fields) {
  const Shape x = images(fields);
  const int64_t filters = fields.number("k");
  const Size2 kernel = fields.size("filter");
  const ConvOptions options{fields.size("stride", 1), fields.size("pad", 0), fields.size("dilation", 1),
                            fields.number("groups", 1)};
  return with_gradients({x, {filters, ceil_div(x[1], options.groups), kernel.h, kernel.w}},
                        [=](const Tensors& in) { return conv2d(in[0], in[1], {}, options); });
}

std::optional<Call> recurrence(Fields& fields) {
  const int64_t hidden = fields.number("hidden");
  const Shape x{fields.number("batch"), fields.number("timesteps"), fields.number("input", hidden)};
  const std::string name = fields.word("cell", {"lstm", "gru", "vanilla"});
  if (name == "vanilla") return std::nullopt;
  const Cell cell = name == "lstm" ? Cell::lstm : Cell::gru;
  const int64_t gates = gate_count(cell) * hidden;
  return with_gradients({x, {gates, x[2]}, {gates, hidden}, {gates}, {gates}}, [=](const Tensors& in) {
    return recurrent(cell, in[0], {in[1], in[2], in[3], in[4]}).sequence;
  });
}

Call attention(Fields& fields) {
  const int64_t heads = fields.number("n") * fields.number("heads", 1);
  const Shape query{heads, fields.number("queries"), fields.number("width")};
  const Shape key = query.with(1, fields.number("keys", query[1]));
  return with_gradients({query, key, key}, [is_causal = fields.flag("causal")](const Tensors& in) {
    return scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = is_causal});
  });
}

Call pooling(Fields& fields, Tensor (*pool)(const TensorArg&, const PoolOptions&)) {
  const Shape x = images(fields);
  const Size2 kernel = fields.size("filter");
  const PoolOptions options{kernel, fields.size("stride", kernel), fields.size("pad", 0)};
  return with_gradients({x}, [=](const Tensors& in) { return pool(in[0], options); });
}

Call batch_normalization(Fields& fields) {
  const Shape x =
      fields.has("h") || fields.has("w") ? images(fields) : Shape{fields.number("n"), fields.number("c")};
  return with_gradients({x, {x[1]}, {x[1]}}, [](const Tensors& in) {
    return batch_norm(in[0], in[1], in[2], Tensor::empty(in[1].type()), Tensor::empty(in[1].type()),
                      {.training = true});
  });
}

Call update(Fields& fields, const ops::UpdateRule& rule, Precision precision) {
  const Shape shape{fields.number("n")};
  const ops::Update op{rule};
  Tensors state{Tensor::zeros({}, DType::int64), Tensor::zeros({}), {}, {}};
  const TensorType moments{{ops::Update::slot_size(shape)}, DType::float32};
  for (int slot = 0; slot < 3; ++slot)
    state.push_back(op.uses_slot(slot) ? Tensor::empty(moments) : Tensor());
  state.push_back(Tensor::empty({shape, weight_type(precision)}));
  return {{shape}, [=](const Tensors& in) {
            Tensors operands = state;
            operands.push_back(in[0]);
            return apply_op(op, operands);
          }};
}

std::optional<Call> call_of(Fields& fields, Precision precision) {
  const bool is_conv = fields.has("k") && fields.has("c");
  const std::string implied = fields.has("m") ? "gemm" : fields.has("hidden") ? "rnn" : is_conv ? "conv" : "";
  if (implied.empty() && !fields.has("op"))
    throw InputError(
        "give m,n,k for GEMM, n,c,h,w,k,filter for convolution, hidden,batch,timesteps,cell for a recurrent "
        "layer, or an 'op'");
  const std::string op =
      fields.word("op",
                  {"gemm", "conv", "rnn", "attention", "batch_norm", "layer_norm", "max_pool", "avg_pool",
                   "cross_entropy", "mse", "adam", "sgd", "rmsprop"},
                  implied);
  if (op == "gemm") return gemm(fields);
  if (op == "conv") return convolution(fields);
  if (op == "rnn") return recurrence(fields);
  if (op == "attention") return attention(fields);
  if (op == "batch_norm") return batch_normalization(fields);
  if (op.ends_with("_pool")) return pooling(fields, op == "max_pool" ? max_pool2d : avg_pool2d);
  if (op == "adam") return update(fields, ops::AdamRule{0.9, 0.999, 1e-8, 0, false, false}, precision);
  if (op == "sgd") return update(fields, ops::SgdRule{0.9, 0, 0, false}, precision);
  if (op == "rmsprop") return update(fields, ops::RmsPropRule{0.99, 1e-8, 0, 0, false}, precision);

  const Shape x{fields.number("n"), fields.number("c")};
  if (op == "layer_norm")
    return with_gradients({x, {x[1]}, {x[1]}},
                          [](const Tensors& in) { return layer_norm(in[0], in[1], in[2]); });
  return with_gradients({x}, [=](const Tensors& in) {
    return op == "mse" ? mse(in[0], constant(in[0].type(), 0))
                       : cross_entropy(in[0], constant({{x[0]}, DType::int64}, 0));
  });
}

}  // namespace

std::vector<Node> nodes_of(const ShapeRow& row, Precision precision) {
  try {
    Fields fields(row);
    const std::optional<Call> call = call_of(fields, precision);
    fields.refuse_the_rest();
    if (!call) return {};
    Types types;
    for (const Shape& shape : call->operands) types.push_back({shape, activation_type(precision)});
    return assign_types(prune(trace(call->function, types, precision))).nodes;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", row.source, error.what()));
  }
}

}  // namespace plumb::race
