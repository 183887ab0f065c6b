#pragma once

#include "plumb/core/op.h"

// In memory every norm sees a matrix with a weight for each column. Batch norm normalises its columns, layer
// and RMS norm its rows, and group norm blocks of it.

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

/// What the norms of single samples share: (x, optional weight, optional bias) -> (y, mean, inverse_std).
struct SampleNorm {
  double eps;

  static Rounding rounding() { return Rounding::widen; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& /*in*/) {
    return {index == 0 ? InputRule::activation : InputRule::as_stored};
  }
};

/// And their gradients: (dy, x, optional weight, mean, inverse_std) -> (dx, dweight, dbias).
struct SampleNormGrad {
  static Rounding rounding() { return Rounding::promote; }
  static Layout layout() { return Layout::row_major; }
  static InputRule input(int index, const Types& /*in*/) {
    if (index == 4) return InputRule::positive(InputRule::as_stored);
    return {index < 2 ? InputRule::activation : InputRule::as_stored};
  }
};

/// Over the last axis, with statistics [rows]. Unless it is `centered`, the mean is taken to be 0.
template <bool centered>
struct RowNorm : SampleNorm {
  static constexpr std::string_view name = centered ? "layer_norm" : "rms_norm";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static Tensors gradient(const Backward& backward);
  std::string attributes() const;
  static bool runs_along(int input, int axis, const Types& in) { return axis == in[input].shape.rank() - 1; }
};
using LayerNorm = RowNorm<true>;
using RmsNorm = RowNorm<false>;

template <bool centered>
struct RowNormGrad : SampleNormGrad {
  static constexpr std::string_view name = centered ? "layer_norm_grad" : "rms_norm_grad";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
};
using LayerNormGrad = RowNormGrad<true>;
using RmsNormGrad = RowNormGrad<false>;

/// On [N, ..., C], with statistics [N, groups].
struct GroupNorm : SampleNorm {
  int64_t groups;

  static constexpr std::string_view name = "group_norm";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static Tensors gradient(const Backward& backward);
  std::string attributes() const;
  static bool runs_along(int input, int axis, const Types& /*in*/) { return input > 0 || axis > 0; }
};

struct GroupNormGrad : SampleNormGrad {
  static constexpr std::string_view name = "group_norm_grad";
  static Types infer(const Types& in);
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
};

}  // namespace plumb::ops
