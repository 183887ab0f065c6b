#pragma once

#include "plumb/core/device.h"
#include "plumb/core/ops/convolution.h"
#include "plumb/core/ops/dropout.h"
#include "plumb/core/ops/elementwise.h"
#include "plumb/core/ops/normalization.h"
#include "plumb/core/ops/pooling.h"
#include "plumb/core/ops/update.h"

// Ops that no program traces: a device's rewrites (cuda/passes/, cpu/tuned/rewrites.cpp) put them in the
// place of traced nodes. Their references are made of those of the ops that they replace.

namespace plumb::ops {

/// (x, key) -> dropout(relu(x))
struct ReluDropout {
  Dropout dropout;

  static constexpr std::string_view name = "relu_dropout";
  Types infer(const Types& in) const { return dropout.infer(in); }
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return dropout.attributes(); }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) { return Dropout::input(index, in); }
};

/// (x, optional bias [C]) -> (relu(max_pool(x) + bias), winner). Where that is not positive, the winner is a
/// tap past the last, so MaxPoolGrad takes the ReLU's gradient too.
struct ReluMaxPool : Pooling {
  static constexpr std::string_view name = "relu_max_pool";
  Types infer(const Types& in) const { return MaxPool{*this}.infer(in); }
  void reference(Arrays& in, Arrays& out) const;
};

/// A convolution whose result is read only by max pooling.
struct PooledConvolution : Convolution {
  /// Null for any other op.
  static const PooledConvolution* of(const Op& op);

  PoolGeometry pooling;

  std::string attributes() const { return Convolution::attributes() + "; " + pooling.text(); }
};

/// (Conv2d's inputs) -> MaxPool's results
struct PooledConv2d : PooledConvolution {
  /// Between the two.
  bool relu;

  static constexpr std::string_view name = "pooled_conv2d";
  Types infer(const Types& in) const { return MaxPool{{pooling}}.infer(Conv2d{*this}.infer(in)); }
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return PooledConvolution::attributes() + (relu ? ", relu" : ""); }
  static InputRule input(int index, const Types& in) { return Conv2d::input(index, in); }
};

/// (the pooled map's gradient, x, winner) -> dweight
struct PooledConv2dGradWeight : PooledConvolution {
  static constexpr int winner = 2;

  static constexpr std::string_view name = "pooled_conv2d_grad_weight";
  Types infer(const Types& in) const {
    return Conv2dGradWeight{*this}.infer({{pooling.x_shape(), in[0].dtype}, in[1]});
  }
  void reference(Arrays& in, Arrays& out) const;
  static InputRule input(int index, const Types& in) {
    return index == winner ? Pooling::input(1, in) : Conv2dGradWeight::input(index, in);
  }
};

/// (BatchNormGrad's five inputs, bias, addend, relu_output) -> (dx, dweight, dbias, passed)
///
/// BatchNormGrad of a ReLU's gradient, in one of two forms. With `bias`, the ReLU came straight after the
/// norm, whose result is worked out again from x. With `relu_output`, the gradient is
/// that of dy plus the optional `addend`, and is returned too.
struct BatchNormReluGrad {
  BatchNormGrad norm;
  /// What the values that the ReLU passes back are rounded to before they are used.
  DType passed_type;

  enum Input : uint8_t { bias = 5, addend, relu_output };

  static constexpr std::string_view name = "batch_norm_relu_grad";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return norm.attributes(); }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) { return BatchNormGrad::input(index, in); }
};

/// (bias, x, weight, mean, inverse_std, the steps' operands) -> (dx, dweight, dbias)
///
/// BatchNormGrad of what some elementwise steps make, such as an activation's gradient.
struct ChainedBatchNormGrad {
  /// Among the steps' operands, the place of the bias stands for the norm's result.
  static constexpr int normalized = 0;
  static constexpr int first_operand = 5;

  BatchNormGrad norm;
  Epilogue steps;

  static constexpr std::string_view name = "chained_batch_norm_grad";
  static Types infer(const Types& in) { return BatchNormGrad::infer({in[1], in[1], in[2], in[3], in[4]}); }
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  InputRule input(int index, const Types& in) const;
};

/// (a, b) -> SumTo of a * b. They have one shape.
struct SumOfProducts {
  SumTo sum;

  static constexpr std::string_view name = "sum_of_products";
  Types infer(const Types& in) const { return sum.infer(in); }
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return SumTo::rounding(); }
  static Layout layout() { return Layout::same_order; }
  static InputRule input(int index, const Types& in) { return SumTo::input(index, in); }
};

/// (x, cos, sin) -> x * cos + concat(-x2, x1) * sin, where x1 and x2 are the halves of the last axis. The
/// tables are broadcast along the other axes.
struct Rotary {
  /// Then x is the gradient of such a result, and this gives the gradient of its x.
  bool is_gradient;

  /// One half of the result adds the other half of x, times this sign and this half of the sines.
  int sign(int side) const { return is_gradient == (side == 0) ? 1 : -1; }
  int sine_side(int side) const { return is_gradient ? 1 - side : side; }

  static constexpr std::string_view name = "rotary";
  static Types infer(const Types& in) { return {widened(in[0])}; }
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return is_gradient ? "gradient" : ""; }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::strided_rows; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::activation}; }
};

/// (Update's inputs, with only some of its weights) -> ()
struct UpdateOfSome {
  Update update;
  /// Where each weight's share of a slot begins.
  std::vector<int64_t> starts;

  static constexpr std::string_view name = "update_of_some";
  static Types infer(const Types& /*in*/) { return {}; }
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return Update::writes(input); }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) { return Update::input(index, in); }
};

/// (Update's inputs) -> each weight afterwards, rounded to `to`
struct UpdateAndCast {
  Update update;
  DType to;

  static constexpr std::string_view name = "update_and_cast";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static bool writes(int input) { return Update::writes(input); }
  std::string attributes() const { return update.attributes(); }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in) { return Update::input(index, in); }
};

/// (the inputs of each member in turn) -> their outputs likewise. No member touches what another writes.
struct Group {
  struct Member {
    Op op;
    size_t first_input, inputs, first_output, outputs;

    /// Its part of the group's node, and of that node's operands.
    Node of(const Node& group) const;
    Operands of(const Operands& group) const;
  };

  static Node of(const std::vector<Node>& nodes);

  std::vector<Member> members;

  static constexpr std::string_view name = "group";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  bool writes(int input) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  InputRule input(int index, const Types& in) const;
};

}  // namespace plumb::ops
