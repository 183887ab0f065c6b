#pragma once

#include "cpu/tuned/packed_sequences.h"
#include "plumb/core/ops/recurrent.h"

// A thread takes a band of sequences through time. The products that do not depend on the last step are done
// for a chunk of steps at once, while those are in cache. With fewer bands than threads, they are instead
// done for the whole sequence, by all threads, outside the time loop.

namespace plumb::cpu::tuned {

/// What the two passes share.
class RecurrentPass {
 protected:
  using enum ops::Recurrence::Input;

  RecurrentPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : context_(context),
        is_lstm_(op.cell == Cell::lstm),
        cell_(is_lstm_ ? context.simd.lstm : context.simd.gru),
        most_rows_(node.inputs[x].shape[0] * node.inputs[x].shape[1]),
        features_(node.inputs[x].shape[2]),
        hidden_(node.inputs[weight_hh].shape[1]),
        gates_(node.inputs[weight_hh].shape[0]),
        gate_row_(odd_lines(gates_)),
        kept_row_(gates_ + 2 * hidden_),
        sequences_(context, workspace, node.inputs[x].shape[0], node.inputs[x].shape[1], op.reverse),
        in_chunks_(sequences_.band_count() >= context.threads()),
        states_(workspace.add(2 * sequences_.widest_band() * hidden_, context.threads())) {}

  /// A band's cells on this thread, with states of zero.
  simd::CellRows start_cells(const Operands& operands, int thread) const {
    const int64_t state = sequences_.widest_band() * hidden_;
    float* const h = states_.at(operands, thread);
    std::fill_n(h, 2 * state, 0.0F);
    return {0, hidden_, nullptr, h, h + state, {}, {}};
  }

  /// The rows of a [batch, time, width] tensor, from packed row `first` on.
  simd::Rows padded_rows(const Operands& operands, float* tensor, int64_t width, int64_t first) const {
    return {tensor, width, sequences_.places(operands) + first};
  }

  Context context_;
  bool is_lstm_;
  simd::RecurrentCell cell_;
  int64_t most_rows_, features_, hidden_, gates_, gate_row_, kept_row_;
  PackedSequences sequences_;
  bool in_chunks_;
  Scratch<float> states_;
};

constexpr const char* recurrent_kernel_name = "gemm + fused cell";

Kernel recurrent_backward(const Node& node, const ops::Recurrence& op, const Context& context);

}  // namespace plumb::cpu::tuned
