#pragma once

#include "plumb/core/op.h"

namespace plumb {

/// Gates are in PyTorch's order: i, f, g, o and r, z, n.
enum class Cell : uint8_t { lstm, gru };
constexpr int64_t gate_count(Cell cell) { return cell == Cell::lstm ? 4 : 3; }

namespace ops {

/// One direction of a recurrent layer over a whole sequence. In reverse, a row starts at its own last step.
/// Values past a row's length have no effect, whatever they are.
struct Recurrence {
  Cell cell;
  bool reverse;

  /// Recurrent takes the inputs up to `lengths`; its gradient takes them all.
  enum Input : uint8_t {
    x,
    weight_ih,
    weight_hh,
    bias_ih,
    bias_hh,
    initial_h,
    initial_c,
    lengths,
    reserve,
    d_sequence,
    d_last,
    d_last_c
  };

  std::string attributes() const;
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int index, const Types& in);
};

/// (x [N, T, I], four weights, optional initial_h and initial_c [N, H], optional lengths) -> (sequence [N, T,
/// H], last [N, H], reserve, and last_c [N, H] if there is an initial_c). An LSTM has both initial states or
/// neither, and then starts from zeros. Its c is never rounded to 16 bits. The reserve has N * T * (gates +
/// 2) * H values, for the kernel to keep what its gradient needs.
struct Recurrent : Recurrence {
  static constexpr std::string_view name = "recurrent";
  static constexpr int private_output = 2;
  static constexpr int last_c = 3;
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  Tensors gradient(const Backward& backward) const;
  static double flops(const Types& in, const Types& out);
  static Rounding rounding() { return {Rounding::product, private_output}; }
};

/// (Recurrent's inputs, reserve, and optional d_sequence, d_last and d_last_c) -> the gradients of x, the
/// four weights and those initial states that there are, each at its input's index
struct RecurrentGrad : Recurrence {
  /// Set by a pass: nothing else reads the reserve, so this node's kernel may name its maker.
  bool owns_reserve = false;

  static constexpr std::string_view name = "recurrent_grad";
  Types infer(const Types& in) const;
  void reference(Arrays& in, Arrays& out) const;
  static double flops(const Types& in, const Types& out);
  std::string attributes() const { return Recurrence::attributes() + (owns_reserve ? ", owning" : ""); }
  static Rounding rounding() { return {Rounding::product, initial_c}; }
};

}  // namespace ops
}  // namespace plumb
