#include "cpu/tuned/recurrent.h"

#include "cpu/tuned/gemm.h"
#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {
namespace {

/// Enough to repay reading the input weights.
constexpr int64_t chunk_rows = 32;

class ForwardPass : RecurrentPass {
 public:
  ForwardPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : RecurrentPass(node, op, context, workspace),
        writes_sequence_(!node.outputs[0].unread),
        fills_reserve_(!node.outputs[2].unread || !in_chunks_),
        chunk_(std::max(sequences_.widest_band(), chunk_rows)),
        input_weights_(context, workspace, features_, gates_),
        recurrent_weights_(context, workspace, hidden_, gates_),
        x_(workspace.add(chunk_ * features_, context.threads())),
        input_halves_(workspace.add(in_chunks_ ? chunk_ * gate_row_ : 0, context.threads())),
        recurrent_halves_(workspace.add(is_lstm_ ? 0 : chunk_ * gate_row_, context.threads())) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    input_weights_.pack(operands, {operands.in(weight_ih), 1, features_});
    recurrent_weights_.pack(operands, {operands.in(weight_hh), 1, hidden_});
    context_.pool.run(in_chunks_ ? 0 : ceil_div(rows, chunk_), [&](int64_t task, int thread) {
      const Range some{task * chunk_, std::min(rows, (task + 1) * chunk_)};
      project(operands, thread, some, {operands.out(2) + some.begin * kept_row_, kept_row_});
    });
    context_.pool.run(sequences_.band_count(), [&](int64_t band, int thread) {
      run_band(operands, sequences_.band(operands, band), thread);
    });
  }

 private:
  /// The gates' input halves.
  void project(const Operands& operands, int thread, Range rows, const simd::Rows& to) const {
    float* const gathered = x_.at(operands, thread);
    context_.simd.move_rows(padded_rows(operands, operands.in(x), features_, rows.begin),
                            {gathered, features_}, rows.size(), features_, false);
    input_weights_.multiply(
        operands, {rows.size(), gathered, features_, to.data, to.stride, false, {operands.in(bias_ih)}});
  }

  void run_band(const Operands& operands, const PackedSequences::Band& band, int thread) const {
    simd::CellRows cells = start_cells(operands, thread);
    const simd::Rows chunk{input_halves_.at(operands, thread), gate_row_};
    Range projected{0, 0};
    for (int64_t step = 0, first = band.packed.begin; step < band.steps(); ++step, first += cells.rows) {
      cells.rows = band.alive(step);
      // What no gradient will read goes to one place, which stays in cache.
      cells.kept = operands.out(2) + (fills_reserve_ ? first : band.packed.begin) * kept_row_;
      cells.input = {cells.kept, kept_row_};
      if (in_chunks_) {
        if (first + cells.rows > projected.end) {
          projected = {first, std::min(band.packed.end, first + chunk_ / cells.rows * cells.rows)};
          project(operands, thread, projected, chunk);
        }
        cells.input = {chunk.data + (first - projected.begin) * gate_row_, gate_row_};
      }
      cells.recurrent =
          is_lstm_ ? cells.input : simd::Rows{recurrent_halves_.at(operands, thread), gate_row_};
      recurrent_weights_.multiply(operands, {.m = cells.rows,
                                             .a = cells.h,
                                             .a_row = hidden_,
                                             .c = cells.recurrent.data,
                                             .c_row = cells.recurrent.stride,
                                             .accumulate = is_lstm_,
                                             .finish = {operands.in(bias_hh)},
                                             .ahead = {cells.kept, cells.rows * kept_row_}});
      cell_.step(cells);
      if (writes_sequence_) {
        context_.simd.move_rows({cells.h, hidden_}, padded_rows(operands, operands.out(0), hidden_, first),
                                cells.rows, hidden_, false);
      }
    }
    if (writes_sequence_) sequences_.clear_padding(band, hidden_, operands.out(0));
    const float* h = cells.h;
    for (const PackedSequences::Sequence& sequence : band.sequences) {
      std::copy_n(h, hidden_, operands.out(1) + sequence.row * hidden_);
      h += hidden_;
    }
  }

  bool writes_sequence_, fills_reserve_;
  int64_t chunk_;
  PackedMatrix input_weights_, recurrent_weights_;
  Scratch<float> x_, input_halves_, recurrent_halves_;
};

}  // namespace

std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context) {
  if (const auto* op = node.op.as<ops::RecurrentGrad>()) return {recurrent_backward(node, *op, context)};
  const auto* op = node.op.as<ops::Recurrent>();
  if (op == nullptr) return {};
  Workspace workspace;
  const ForwardPass pass(node, *op, context, workspace);
  return {{recurrent_kernel_name, workspace.bytes(), pass}};
}

}  // namespace plumb::cpu::tuned
