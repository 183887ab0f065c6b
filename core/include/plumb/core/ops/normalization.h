#pragma once

#include "plumb/core/op.h"

// In memory both norms see a matrix: batch norm normalises its columns, layer norm its rows.

namespace plumb::ops {

/// (x, weight, bias, running_mean, running_var) -> (y, mean, inverse_std), on [N, C] or [N, C, H, W].
/// Training normalises with the batch's biased variance and folds the unbiased one into running_var.
struct BatchNorm {
  bool training;
  double momentum, eps;

  static constexpr std::string_view name = "batch_norm";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  bool writes(int input) const { return training && input >= 3; }
  std::string attributes() const;
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& /*in*/) {
    return index == 4 ? InputRule::positive(InputRule::as_stored)
                      : InputRule{index == 0 ? InputRule::activation : InputRule::as_stored};
  }
  static bool runs_along(int /*input*/, int /*axis*/, const Types& /*in*/) { return false; }
};

/// (dy, x, weight, mean, inverse_std[, mean_dweight, mean_dbias]) -> (dx, dweight, dbias)
///
/// In training, dx depends on dweight and dbias divided by the number of values in a channel. When x is only
/// part of a batch, the last two inputs give those for the whole of it.
struct BatchNormGrad {
  bool training;

  enum Input : uint8_t { mean_dweight = 5, mean_dbias };

  static constexpr std::string_view name = "batch_norm_grad";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  std::string attributes() const { return training ? "training" : "evaluation"; }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& /*in*/) {
    return index == 4 ? InputRule::positive(InputRule::as_stored)
                      : InputRule{index < 2 ? InputRule::activation : InputRule::as_stored};
  }
};

/// (x, weight, bias) -> (y, mean [rows], inverse_std [rows]), over the last axis of x, which is not of
/// rank 4.
struct LayerNorm {
  double eps;

  static constexpr std::string_view name = "layer_norm";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static Tensors gradient(const Backward& backward);
  std::string attributes() const;
  static Rounding rounding() { return Rounding::widen; }
  static bool runs_along(int /*input*/, int axis, const Types& in) { return axis == in[0].shape.rank() - 1; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& /*in*/) {
    return {index == 0 ? InputRule::activation : InputRule::as_stored};
  }
};

/// (dy, x, weight, mean, inverse_std) -> (dx, dweight, dbias)
struct LayerNormGrad {
  static constexpr std::string_view name = "layer_norm_grad";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& /*in*/) {
    return index == 4 ? InputRule::positive(InputRule::as_stored)
                      : InputRule{index < 2 ? InputRule::activation : InputRule::as_stored};
  }
};

}  // namespace plumb::ops
