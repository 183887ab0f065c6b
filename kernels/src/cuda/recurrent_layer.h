#pragma once

#include "cuda/code/recurrent.h"
#include "cuda/context.h"
#include "plumb/core/ops/recurrent.h"

namespace plumb::cuda {

/// What the kernels of a Recurrent or RecurrentGrad node need to know of it.
struct RecurrentLayer : ops::Recurrence {
  RecurrentLayer(const ops::Recurrence& op, const Node& node, const Context& on)
      : ops::Recurrence(op),
        context(on),
        type(node.inputs[x].dtype),
        tf32(node.tf32),
        rows(node.inputs[x].shape[0]),
        time(node.inputs[x].shape[1]),
        features(node.inputs[x].shape[2]),
        hidden(node.inputs[weight_hh].shape[1]),
        gates(node.inputs[weight_hh].shape[0]),
        has_c(node.inputs[initial_c].present()) {}

  int64_t tokens() const { return time * rows; }
  size_t bytes(int64_t values) const { return values * size_of(type); }
  Sequences sequences(const Operands& operands) const {
    return {rows, time, reverse, operands.in<int64_t>(lengths)};
  }

  /// Enqueues order_by_step or order_by_row, for vectors of `width` values.
  void reorder(const Entry<ReorderArguments>& kernel, const Operands& operands, int64_t width, void* by_row,
               void* by_step) const {
    context.launch_over(kernel, tokens() * width,
                        {sequences(operands), width, {by_row, type}, {by_step, type}});
  }
  Context context;
  DType type;
  bool tf32;
  int64_t rows, time, features, hidden;
  /// The values of all the gates of one row.
  int64_t gates;
  /// Whether it is an LSTM that takes and gives its cell state.
  bool has_c;
};

/// How our kernels go through the steps. Either way, one product over the whole sequence does each of the
/// rest, and the reserve is laid out alike.
enum class Stepping : uint8_t {
  /// One kernel, with the recurrent weights on the chip.
  persistent,
  /// A product and a fused cell at each step.
  stepwise,
};

bool fits_on_chip(const RecurrentLayer& layer);
Kernel own_forward(const RecurrentLayer& layer, const Node& node, Stepping stepping);
Kernel own_gradient(const RecurrentLayer& layer, const Node& node, Stepping stepping);

/// One kernel for each of cuDNN's algorithms that takes the node. Those of a gradient name their maker.
std::vector<Kernel> cudnn_recurrent_kernels(const RecurrentLayer& layer, const Node& node);
/// The room that any of a gradient's needs in the reserve.
size_t cudnn_reserve_bytes(const RecurrentLayer& layer, const Node& gradient);

}  // namespace plumb::cuda
