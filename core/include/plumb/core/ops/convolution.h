#pragma once

#include "plumb/core/op.h"
#include "plumb/core/ops/window.h"

namespace plumb {

struct ConvOptions {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  int64_t groups = 1;
};

struct ConvOptions1d {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// The sizes that a convolution and its two gradients share.
struct ConvGeometry : Window {
  /// Throws InputError when the shapes and options do not fit together.
  static ConvGeometry of(const Shape& x, const Shape& weight, const ConvOptions& options);

  Shape x_shape() const { return {batch, channels, input.h, input.w}; }
  Shape weight_shape() const { return {filters, channels / groups, kernel.h, kernel.w}; }
  Shape y_shape() const { return {batch, filters, output.h, output.w}; }

  int64_t batch, channels, filters, groups;
};

namespace ops {

struct Convolution {
  ConvGeometry geometry;

  double flops(const Types& in, const Types& out) const;
  std::string attributes() const;
  static Rounding rounding() { return Rounding::product; }
  static Layout layout() { return Layout::as_tensor; }
};

/// (x, weight, optional bias) -> y
struct Conv2d : Convolution {
  static constexpr std::string_view name = "conv2d";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static InputRule input(int index, const Types& in) {
    return index == 1 ? InputRule::factor(in[1].shape.count() / in[1].shape[0])
                      : InputRule{InputRule::activation};
  }
};

/// (dy, weight) -> dx. It is also the transposed convolution.
struct Conv2dGradInput : Convolution {
  static constexpr std::string_view name = "conv2d_grad_input";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static InputRule input(int index, const Types& in) {
    return index == 1 ? InputRule::factor(in[1].shape.count() / in[1].shape[1])
                      : InputRule{InputRule::activation};
  }
};

/// (dy, x) -> dweight
struct Conv2dGradWeight : Convolution {
  static constexpr std::string_view name = "conv2d_grad_weight";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static InputRule input(int index, const Types& in) {
    return index == 1 ? InputRule::factor(in[0].shape.count() / in[0].shape[1])
                      : InputRule{InputRule::activation};
  }
};

}  // namespace ops
}  // namespace plumb
