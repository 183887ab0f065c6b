#pragma once

#include "cpu/tuned/packed_sequences.h"
#include "plumb/core/ops/recurrent.h"

// A thread takes a band of sequences through time. The products that do not depend on the last step are done
// for a chunk of steps at once, while those are in cache. With fewer bands than threads, they are instead
// done for the whole sequence, by all threads, outside the time loop.

namespace plumb::cpu::tuned {

/// The sizes of a recurrent layer, and of the rows in which its kernels keep things.
struct RecurrentSizes {
  explicit RecurrentSizes(const Node& node)
      : batch(node.inputs[ops::Recurrence::x].shape[0]),
        time(node.inputs[ops::Recurrence::x].shape[1]),
        features(node.inputs[ops::Recurrence::x].shape[2]),
        hidden(node.inputs[ops::Recurrence::weight_hh].shape[1]),
        gates(node.inputs[ops::Recurrence::weight_hh].shape[0]),
        gate_row(odd_lines(gates)),
        kept_row(gates + 2 * hidden) {}

  int64_t batch, time, features, hidden;
  /// The values of all the gates together.
  int64_t gates;
  /// How far apart the rows lie in a buffer of gates, and in the reserve. See simd::CellRows::kept.
  int64_t gate_row, kept_row;
};

/// What the two passes share.
class RecurrentPass {
 protected:
  using enum ops::Recurrence::Input;

  RecurrentPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : context_(context),
        dtype_(node.inputs[x].dtype),
        is_lstm_(op.cell == Cell::lstm),
        cell_(is_lstm_ ? context.simd.lstm : context.simd.gru),
        size_(node),
        sequences_(context, workspace, size_.batch, size_.time, op.reverse),
        in_chunks_(sequences_.band_count() >= context.threads()),
        states_(workspace.add_per_thread(2 * sequences_.widest_band() * size_.hidden, context.threads())) {}

  /// A band's cells on this thread, with states of zero.
  simd::CellRows start_cells(const Operands& operands, int thread) const {
    const int64_t state = sequences_.widest_band() * size_.hidden;
    float* const h = states_.at(operands, thread);
    std::fill_n(h, 2 * state, 0.0F);
    return {.rows = 0,
            .hidden = size_.hidden,
            .kept = nullptr,
            .h = h,
            .c = h + state,
            .input = {},
            .recurrent = {}};
  }

  /// Between a [batch, hidden] tensor and a band's cells. A null tensor leaves the cells as they are.
  void load_state(const PackedSequences::Band& band, const float* tensor, float* cells) const {
    for (size_t row = 0; tensor != nullptr && row < band.sequences.size(); ++row)
      std::copy_n(tensor + band.sequences[row].row * size_.hidden, size_.hidden, cells + row * size_.hidden);
  }
  void store_state(const PackedSequences::Band& band, const float* cells, float* tensor) const {
    for (size_t row = 0; row < band.sequences.size(); ++row)
      std::copy_n(cells + row * size_.hidden, size_.hidden, tensor + band.sequences[row].row * size_.hidden);
  }

  /// x or its gradient, and the sequence of states or its gradient. They are all of one type.
  PackedSequences::Padded inputs_at(void* data) const { return {data, dtype_, size_.features}; }
  PackedSequences::Padded states_at(void* data) const { return {data, dtype_, size_.hidden}; }

  Context context_;
  DType dtype_;
  bool is_lstm_;
  simd::RecurrentCell cell_;
  RecurrentSizes size_;
  PackedSequences sequences_;
  bool in_chunks_;
  Scratch<float> states_;
};

constexpr const char* recurrent_kernel_name = "gemm + fused cell";

Kernel recurrent_backward(const Node& node, const ops::Recurrence& op, const Context& context);

}  // namespace plumb::cpu::tuned
