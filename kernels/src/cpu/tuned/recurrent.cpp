#include "plumb/core/ops/recurrent.h"

#include "cpu/tuned/column_totals.h"
#include "cpu/tuned/gemm.h"
#include "cpu/tuned/kernels.h"
#include "cpu/tuned/packed_sequences.h"

// Only the product with the recurrent weights is inside the time loop. The others cover the whole sequence.

namespace plumb::cpu::tuned {
namespace {

using enum ops::Recurrence::Input;

/// What the two passes share.
class RecurrentPass {
 protected:
  RecurrentPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : context_(context),
        is_lstm_(op.cell == Cell::lstm),
        cell_(is_lstm_ ? context.simd.lstm : context.simd.gru),
        most_rows_(node.inputs[x].shape[0] * node.inputs[x].shape[1]),
        features_(node.inputs[x].shape[2]),
        hidden_(node.inputs[weight_hh].shape[1]),
        gates_(node.inputs[weight_hh].shape[0]),
        sequences_(context, workspace, node.inputs[x].shape[0], node.inputs[x].shape[1], op.reverse),
        gemm_(context, workspace),
        packed_x_(workspace.add(most_rows_ * features_)),
        states_(workspace.add(2 * sequences_.widest_band() * hidden_, context.threads())) {}

  /// The thread's states, and the reserve from packed row `first` on. It holds three matrices, one after
  /// another.
  simd::CellRows cell_rows(const Operands& operands, int thread, float* kept, int64_t first,
                           int64_t rows) const {
    float* const h = states_.at(operands, thread);
    float* const h_before = kept + most_rows_ * gates_ + first * hidden_;
    return {rows,
            hidden_,
            kept + first * gates_,
            h_before,
            h_before + most_rows_ * hidden_,
            h,
            h + sequences_.widest_band() * hidden_};
  }

  float* cleared_states(const Operands& operands, int thread) const {
    std::fill_n(states_.at(operands, thread), 2 * sequences_.widest_band() * hidden_, 0.0F);
    return states_.at(operands, thread);
  }

  Context context_;
  bool is_lstm_;
  simd::RecurrentCell cell_;
  int64_t most_rows_, features_, hidden_, gates_;
  PackedSequences sequences_;
  Gemm gemm_;
  Scratch<float> packed_x_, states_;
};

class ForwardPass : RecurrentPass {
 public:
  ForwardPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : RecurrentPass(node, op, context, workspace),
        writes_sequence_(!node.outputs[0].unread),
        weights_(context, workspace, hidden_, gates_),
        halves_(workspace.add(sequences_.widest_band() * gates_, context.threads())) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    sequences_.pack(operands, operands.in(x), features_, packed_x_.at(operands));
    gemm_(operands, {rows,
                     gates_,
                     features_,
                     {packed_x_.at(operands), features_, 1},
                     {operands.in(weight_ih), 1, features_},
                     operands.out(2),
                     gates_,
                     {operands.in(bias_ih)}});
    weights_.pack(operands, {operands.in(weight_hh), 1, hidden_});
    context_.pool.run(sequences_.band_count(), [&](int64_t band, int thread) {
      run_band(operands, sequences_.band(operands, band), thread);
    });
  }

 private:
  void run_band(const Operands& operands, const PackedSequences::Band& band, int thread) const {
    const float* h = cleared_states(operands, thread);
    float* const halves = halves_.at(operands, thread);
    const int64_t* places = sequences_.places(operands);
    int64_t first = band.packed.begin;
    for (int64_t step = 0; step < band.steps(); ++step) {
      const int64_t rows = band.alive(step);
      weights_.multiply(operands, {rows, h, hidden_, halves, gates_, false, {operands.in(bias_hh)}});
      cell_.step(cell_rows(operands, thread, operands.out(2), first, rows), halves);
      for (int64_t row = 0; writes_sequence_ && row < rows; ++row) {
        std::copy_n(h + row * hidden_, hidden_, operands.out(0) + places[first + row] * hidden_);
      }
      first += rows;
    }
    if (writes_sequence_) sequences_.clear_padding(band, hidden_, operands.out(0));
    for (const PackedSequences::Sequence& sequence : band.sequences) {
      std::copy_n(h, hidden_, operands.out(1) + sequence.row * hidden_);
      h += hidden_;
    }
  }

  bool writes_sequence_;
  PackedMatrix weights_;
  Scratch<float> halves_;
};

class BackwardPass : RecurrentPass {
 public:
  BackwardPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : RecurrentPass(node, op, context, workspace),
        writes_dx_(!node.outputs[x].unread),
        weights_(context, workspace, gates_, hidden_),
        totals_(context, workspace, most_rows_, gates_),
        dinput_(workspace.add(most_rows_ * gates_)),
        drecurrent_(is_lstm_ ? dinput_ : workspace.add(most_rows_ * gates_)) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    weights_.pack(operands, {operands.in(weight_hh), hidden_, 1});
    context_.pool.run(sequences_.band_count(), [&](int64_t band, int thread) {
      run_band(operands, sequences_.band(operands, band), thread);
    });

    const float* dinput = dinput_.at(operands);
    const float* drecurrent = drecurrent_.at(operands);
    const float* h_before = cell_rows(operands, 0, operands.in(reserve), 0, rows).h_before;
    float* const packed = packed_x_.at(operands);
    totals_.sum(operands, drecurrent, rows, operands.out(bias_hh));
    gemm_(operands, {gates_,
                     hidden_,
                     rows,
                     {drecurrent, 1, gates_},
                     {h_before, hidden_, 1},
                     operands.out(weight_hh),
                     hidden_});
    if (is_lstm_) {
      std::copy_n(operands.out(bias_hh), gates_, operands.out(bias_ih));
    } else {
      totals_.sum(operands, dinput, rows, operands.out(bias_ih));
    }
    sequences_.pack(operands, operands.in(x), features_, packed);
    gemm_(operands, {gates_,
                     features_,
                     rows,
                     {dinput, 1, gates_},
                     {packed, features_, 1},
                     operands.out(weight_ih),
                     features_});
    if (!writes_dx_) return;
    gemm_(operands, {rows,
                     features_,
                     gates_,
                     {dinput, gates_, 1},
                     {operands.in(weight_ih), features_, 1},
                     packed,
                     features_});
    sequences_.unpack(operands, packed, features_, operands.out(x));
  }

 private:
  void run_band(const Operands& operands, const PackedSequences::Band& band, int thread) const {
    float* const dh = cleared_states(operands, thread);
    const float* dlast = operands.in(d_last);
    const float* dsequence = operands.in(d_sequence);
    for (size_t row = 0; dlast != nullptr && row < band.sequences.size(); ++row) {
      std::copy_n(dlast + band.sequences[row].row * hidden_, hidden_, dh + row * hidden_);
    }
    const int64_t* places = sequences_.places(operands);
    int64_t first = band.packed.end;
    for (int64_t step = band.steps() - 1; step >= 0; --step) {
      const int64_t rows = band.alive(step);
      first -= rows;
      for (int64_t row = 0; dsequence != nullptr && row < rows; ++row) {
        float* const sum = dh + row * hidden_;
        context_.simd.binary(ops::Binary::add, sum, dsequence + places[first + row] * hidden_, hidden_, sum,
                             {});
      }
      float* const drecurrent = drecurrent_.at(operands) + first * gates_;
      cell_.step_back(cell_rows(operands, thread, operands.in(reserve), first, rows),
                      dinput_.at(operands) + first * gates_, drecurrent);
      if (step > 0) weights_.multiply(operands, {rows, drecurrent, gates_, dh, hidden_, true});
    }
  }

  bool writes_dx_;
  PackedMatrix weights_;
  ColumnTotals totals_;
  Scratch<float> dinput_, drecurrent_;
};

template <class Pass>
Kernel kernel_of(const Node& node, const ops::Recurrence& op, const Context& context) {
  Workspace workspace;
  const Pass pass(node, op, context, workspace);
  return {"gemm + fused cell", workspace.bytes(), pass};
}

}  // namespace

std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::Recurrent>()) return {kernel_of<ForwardPass>(node, *op, context)};
  if (const auto* op = node.op.as<ops::RecurrentGrad>()) return {kernel_of<BackwardPass>(node, *op, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
