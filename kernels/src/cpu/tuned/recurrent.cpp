#include "cpu/tuned/recurrent.h"

#include "cpu/plain_recurrent.h"
#include "cpu/tuned/gemm.h"
#include "cpu/tuned/kernels.h"
#include "plumb/core/ops/plain_recurrent.h"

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
        input_weights_(context, workspace, size_.features, size_.gates),
        recurrent_weights_(context, workspace, size_.hidden, size_.gates),
        x_(workspace.add_per_thread(chunk_ * size_.features, context.threads())),
        input_halves_(workspace.add_per_thread(in_chunks_ ? chunk_ * size_.gate_row : 0, context.threads())),
        recurrent_halves_(
            workspace.add_per_thread(is_lstm_ ? 0 : chunk_ * size_.gate_row, context.threads())) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    input_weights_.pack(operands, {operands.in(weight_ih), 1, size_.features});
    recurrent_weights_.pack(operands, {operands.in(weight_hh), 1, size_.hidden});
    context_.pool.run(in_chunks_ ? 0 : ceil_div(rows, chunk_), [&](int64_t task, int thread) {
      const Range some{task * chunk_, std::min(rows, (task + 1) * chunk_)};
      project(operands, thread, some, {operands.out(2) + some.begin * size_.kept_row, size_.kept_row});
    });
    context_.pool.run(sequences_.band_count(), [&](int64_t band, int thread) {
      run_band(operands, sequences_.band(operands, band), thread);
    });
  }

 private:
  /// The gates' input halves.
  void project(const Operands& operands, int thread, Range rows, const simd::Rows& to) const {
    float* const gathered = x_.at(operands, thread);
    sequences_.gather(operands, inputs_at(operands.inputs[x]), rows, {gathered, size_.features});
    input_weights_.multiply(operands, {.thread = thread,
                                       .m = rows.size(),
                                       .a = gathered,
                                       .a_row = size_.features,
                                       .c = to.data,
                                       .c_row = to.stride,
                                       .epilogue = {.bias = operands.in(bias_ih)}});
  }

  void run_band(const Operands& operands, const PackedSequences::Band& band, int thread) const {
    simd::CellRows cells = start_cells(operands, thread);
    load_state(band, operands.in(initial_h), cells.h);
    load_state(band, operands.in(initial_c), cells.c);
    const simd::Rows chunk{input_halves_.at(operands, thread), size_.gate_row};
    const PackedSequences::Padded sequence = states_at(operands.outputs[0]);
    Range projected{0, 0};
    for (int64_t step = 0, first = band.packed.begin; step < band.steps(); ++step, first += cells.rows) {
      cells.rows = band.alive(step);
      // What no gradient will read goes to one place, which stays in cache.
      cells.kept = operands.out(2) + (fills_reserve_ ? first : band.packed.begin) * size_.kept_row;
      cells.input = {cells.kept, size_.kept_row};
      if (in_chunks_) {
        if (first + cells.rows > projected.end) {
          projected = {first, std::min(band.packed.end, first + chunk_ / cells.rows * cells.rows)};
          project(operands, thread, projected, chunk);
        }
        cells.input = {chunk.data + (first - projected.begin) * size_.gate_row, size_.gate_row};
      }
      cells.recurrent =
          is_lstm_ ? cells.input : simd::Rows{recurrent_halves_.at(operands, thread), size_.gate_row};
      recurrent_weights_.multiply(operands, {.thread = thread,
                                             .m = cells.rows,
                                             .a = cells.h,
                                             .a_row = size_.hidden,
                                             .c = cells.recurrent.data,
                                             .c_row = cells.recurrent.stride,
                                             .accumulate = is_lstm_,
                                             .epilogue = {.bias = operands.in(bias_hh)},
                                             .ahead = {cells.kept, cells.rows * size_.kept_row}});
      cell_.step(cells);
      if (writes_sequence_)
        sequences_.scatter(operands, {cells.h, size_.hidden}, {first, first + cells.rows}, sequence);
    }
    if (writes_sequence_) sequences_.clear_padding(band, sequence);
    store_state(band, cells.h, operands.out(1));
    if (operands.in(initial_c) != nullptr) store_state(band, cells.c, operands.out(ops::Recurrent::last_c));
  }

  bool writes_sequence_, fills_reserve_;
  int64_t chunk_;
  PackedMatrix input_weights_, recurrent_weights_;
  Scratch<float> x_, input_halves_, recurrent_halves_;
};

}  // namespace

std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context) {
  if (ops::PlainRecurrence::of(node.op) != nullptr) {
    return {plain_recurrent_kernel(node, matmul_kernels(product_of_step(node), context).front(), context.pool,
                                   context.simd.map_of)};
  }
  if (const auto* op = node.op.as<ops::RecurrentGrad>()) return {recurrent_backward(node, *op, context)};
  const auto* op = node.op.as<ops::Recurrent>();
  if (op == nullptr) return {};
  Workspace workspace;
  const ForwardPass pass(node, *op, context, workspace);
  return {workspace.kernel(recurrent_kernel_name, pass)};
}

}  // namespace plumb::cpu::tuned
