#include "cpu/tuned/gemm.h"
#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/recurrent.h"

namespace plumb::cpu::tuned {
namespace {

using simd::tile_rows;

/// Enough to repay reading and writing the weights' sums.
constexpr int64_t gradient_chunk_rows = 192;
/// Of a weight's transposed gradient, the rows that are made at a time.
constexpr int64_t most_sum_rows = 48 * tile_rows;

/// The gradients of the weights and biases are one product: [x, 1, h]' times the gates' gradients. A GRU's
/// two halves have different gradients, so it has two, [x, 1]' and [1, h]'.
class BackwardPass : RecurrentPass {
 public:
  BackwardPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : RecurrentPass(node, op, context, workspace),
        writes_dx_(!node.outputs[x].unread),
        chunk_(std::min(most_rows_, std::max(sequences_.widest_band(), gradient_chunk_rows))),
        parts_(in_chunks_ ? sequences_.band_count()
                          : std::min<int64_t>(context.threads(), ceil_div(most_rows_, 32))),
        factor_row_(odd_lines(features_ + 1 + hidden_)),
        sum_rows_(features_ + (is_lstm_ ? 1 : 2) + hidden_),
        recurrent_weights_(context, workspace, gates_, hidden_),
        input_weights_(context, workspace, gates_, writes_dx_ ? features_ : 0),
        sums_(context, workspace, sum_rows_, gates_, parts_),
        dinput_(add_gate_rows(workspace)),
        drecurrent_(is_lstm_ ? dinput_ : add_gate_rows(workspace)),
        factors_(workspace.add(chunk_ * factor_row_, context.threads())),
        tiles_(workspace.add(chunk_ * most_sum_rows, context.threads())) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    recurrent_weights_.pack(operands, {operands.in(weight_hh), hidden_, 1});
    if (writes_dx_) input_weights_.pack(operands, {operands.in(weight_ih), features_, 1});
    context_.pool.run(sequences_.band_count(),
                      [&](int64_t band, int thread) { run_band(operands, band, thread); });
    context_.pool.run(in_chunks_ ? 0 : parts_, [&](int64_t part, int thread) {
      const Range all = part_of(rows, parts_, part);
      int64_t first = all.begin;
      do {
        const Range some{first, std::min(all.end, first + chunk_)};
        use_gates(operands, {thread, part, 0, first, first > all.begin}, some);
        first = some.end;
      } while (first < all.end);
    });

    sums_.gather(operands, {0, features_}, operands.out(weight_ih));
    sums_.gather(operands, {features_, features_ + 1}, operands.out(bias_ih));
    if (is_lstm_) {
      std::copy_n(operands.out(bias_ih), gates_, operands.out(bias_hh));
    } else {
      sums_.gather(operands, {features_ + 1, features_ + 2}, operands.out(bias_hh));
    }
    sums_.gather(operands, {sum_rows_ - hidden_, sum_rows_}, operands.out(weight_hh));
  }

 private:
  /// Where a chunk's gate gradients are, and which sums they go to.
  struct Chunk {
    int thread;
    int64_t part, copy, row;
    bool accumulate;
  };

  Scratch<float> add_gate_rows(Workspace& workspace) const {
    return in_chunks_ ? workspace.add(chunk_ * gate_row_, context_.threads())
                      : workspace.add(most_rows_ * gate_row_);
  }

  void run_band(const Operands& operands, int64_t index, int thread) const {
    const PackedSequences::Band band = sequences_.band(operands, index);
    simd::CellRows cells = start_cells(operands, thread);
    const float* dlast = operands.in(d_last);
    for (size_t row = 0; dlast != nullptr && row < band.sequences.size(); ++row)
      std::copy_n(dlast + band.sequences[row].row * hidden_, hidden_, cells.h + row * hidden_);

    // A chunk fills from its end, since time runs backwards. Otherwise every packed row has its own place.
    Range waiting{band.packed.end, band.packed.end};
    const auto row_in_buffer = [&] { return in_chunks_ ? chunk_ - waiting.size() : waiting.begin; };
    const int64_t copy = in_chunks_ ? thread : 0;
    const auto use_waiting = [&] {
      use_gates(operands, {thread, index, copy, row_in_buffer(), waiting.end < band.packed.end}, waiting);
      waiting.end = waiting.begin;
    };
    for (int64_t step = band.steps() - 1; step >= 0; --step) {
      cells.rows = band.alive(step);
      if (in_chunks_ && waiting.size() + cells.rows > chunk_) use_waiting();
      waiting.begin -= cells.rows;
      if (operands.in(d_sequence) != nullptr) {
        context_.simd.move_rows(padded_rows(operands, operands.in(d_sequence), hidden_, waiting.begin),
                                {cells.h, hidden_}, cells.rows, hidden_, true);
      }
      cells.kept = operands.in(reserve) + waiting.begin * kept_row_;
      cells.input = {dinput_.at(operands, copy) + row_in_buffer() * gate_row_, gate_row_};
      cells.recurrent = {drecurrent_.at(operands, copy) + row_in_buffer() * gate_row_, gate_row_};
      cell_.step_back(cells);
      if (step == 0) break;
      const int64_t next = cells.rows * kept_row_;
      recurrent_weights_.multiply(operands, {.m = cells.rows,
                                             .a = cells.recurrent.data,
                                             .a_row = gate_row_,
                                             .c = cells.h,
                                             .c_row = hidden_,
                                             .accumulate = true,
                                             .ahead = {cells.kept - next, next}});
    }
    if (in_chunks_) use_waiting();
    if (writes_dx_) sequences_.clear_padding(band, features_, operands.out(x));
  }

  /// Turns the gates' gradients into the weights' and the input's. With no rows, it still starts the sums.
  void use_gates(const Operands& operands, const Chunk& chunk, Range rows) const {
    const simd::Routines& simd = context_.simd;
    const float* dinput = dinput_.at(operands, chunk.copy) + chunk.row * gate_row_;
    const float* drecurrent = drecurrent_.at(operands, chunk.copy) + chunk.row * gate_row_;
    float* const factors = factors_.at(operands, chunk.thread);
    simd.move_rows(padded_rows(operands, operands.in(x), features_, rows.begin), {factors, factor_row_},
                   rows.size(), features_, false);
    for (int64_t row = 0; row < rows.size(); ++row) factors[row * factor_row_ + features_] = 1;
    if (rows.size() > 0) {
      simd.move_rows({operands.in(reserve) + (rows.begin + 1) * kept_row_ - hidden_, kept_row_},
                     {factors + features_ + 1, factor_row_}, rows.size(), hidden_, false);
    }

    const int64_t input_rows = is_lstm_ ? sum_rows_ : features_ + 1;
    add_to_sums(operands, chunk, {0, input_rows}, factors, dinput, rows.size());
    add_to_sums(operands, chunk, {input_rows, sum_rows_}, factors + features_, drecurrent, rows.size());
    if (!writes_dx_) return;
    for (int64_t done = 0, piece = even_block(rows.size(), gradient_chunk_rows / 2, tile_rows);
         done < rows.size(); done += piece) {
      const int64_t count = std::min(piece, rows.size() - done);
      input_weights_.multiply(operands, {count, dinput + done * gate_row_, gate_row_, factors, factor_row_});
      simd.move_rows({factors, factor_row_},
                     padded_rows(operands, operands.out(x), features_, rows.begin + done), count, features_,
                     false);
    }
  }

  /// The gates' gradients are read where they lie: each panel's row is one line of the cache.
  void add_to_sums(const Operands& operands, const Chunk& chunk, Range sum_rows, const float* factors,
                   const float* dgates, int64_t depth) const {
    const int64_t height = even_block(sum_rows.size(), most_sum_rows, tile_rows);
    for (int64_t done = 0; done < sum_rows.size(); done += height) {
      simd::Product product{.m = std::min(height, sum_rows.size() - done),
                            .n = gates_,
                            .k = depth,
                            .b = dgates,
                            .b_panel = context_.simd.panel,
                            .b_step = gate_row_,
                            .c = sums_.at(operands, chunk.part) + (sum_rows.begin + done) * gates_,
                            .c_row = gates_,
                            .accumulate = chunk.accumulate,
                            .by_panels = true};
      pack_a_of(product, {factors + done, 1, factor_row_}, tiles_.at(operands, chunk.thread), context_.simd);
      context_.simd.multiply(product);
    }
  }

  bool writes_dx_;
  int64_t chunk_, parts_, factor_row_, sum_rows_;
  PackedMatrix recurrent_weights_, input_weights_;
  PartialSums sums_;
  Scratch<float> dinput_, drecurrent_, factors_, tiles_;
};

}  // namespace

Kernel recurrent_backward(const Node& node, const ops::Recurrence& op, const Context& context) {
  Workspace workspace;
  const BackwardPass pass(node, op, context, workspace);
  return {recurrent_kernel_name, workspace.bytes(), pass};
}

}  // namespace plumb::cpu::tuned
