#include "cpu/tuned/gemm.h"
#include "cpu/tuned/recurrent_sums.h"

// The backward pass has two halves.
//
// 1. A thread takes a band back through time. Each step turns the states' gradients into the gates', and
// those,
//    by one product with the recurrent weights, into the gradient of the h before.
// 2. The gates' gradients become the weights' (recurrent_sums.h) and x's, a chunk of packed rows at a time.
//
// In chunks, each thread's buffer holds one chunk of the gates' gradients. The time loop stops to do the
// second half whenever it is full, and each band is one part of the sums. Otherwise one buffer holds all the
// packed rows, and all threads share out the second half afterwards.

namespace plumb::cpu::tuned {
namespace {

/// Enough to repay reading and writing the weights' sums.
constexpr int64_t gradient_chunk_rows = 192;

class BackwardPass : RecurrentPass {
 public:
  BackwardPass(const Node& node, const ops::Recurrence& op, const Context& context, Workspace& workspace)
      : RecurrentPass(node, op, context, workspace),
        writes_dx_(!node.outputs[x].unread),
        writes_d_initial_h_(node.inputs[initial_h].present() && !node.outputs[initial_h].unread),
        chunk_(choose_chunk_rows()),
        parts_(choose_parts()),
        recurrent_weights_(context, workspace, size_.gates, size_.hidden),
        input_weights_(context, workspace, size_.gates, writes_dx_ ? size_.features : 0),
        dinput_(add_gate_buffer(workspace)),
        drecurrent_(is_lstm_ ? dinput_ : add_gate_buffer(workspace)),
        sums_(context, workspace, size_, op.cell, parts_, chunk_) {}

  void operator()(const Operands& operands) const {
    const int64_t rows = sequences_.arrange(operands, operands.in<int64_t>(lengths));
    recurrent_weights_.pack(operands, {operands.in(weight_hh), size_.hidden, 1});
    if (writes_dx_) input_weights_.pack(operands, {operands.in(weight_ih), size_.features, 1});
    context_.pool.run(sequences_.band_count(),
                      [&](int64_t band, int thread) { run_band(operands, band, thread); });
    if (!in_chunks_)
      context_.pool.run(parts_, [&](int64_t part, int thread) { use_part(operands, thread, part, rows); });
    sums_.store(operands);
  }

 private:
  int64_t most_rows() const { return size_.batch * size_.time; }

  /// A chunk must hold a whole step.
  int64_t choose_chunk_rows() const {
    return std::min(most_rows(), std::max(sequences_.widest_band(), gradient_chunk_rows));
  }

  int64_t choose_parts() const {
    constexpr int64_t rows_worth_a_thread = 32;
    if (in_chunks_) return sequences_.band_count();
    return std::min<int64_t>(context_.threads(), ceil_div(most_rows(), rows_worth_a_thread));
  }

  Scratch<float> add_gate_buffer(Workspace& workspace) const {
    return in_chunks_ ? workspace.add_per_thread(chunk_ * size_.gate_row, context_.threads())
                      : workspace.add(most_rows() * size_.gate_row);
  }

  /// Where the gates' gradients of these packed rows lie. Time runs backwards, so a chunk fills from its end.
  GateGradients dgates_of(const Operands& operands, int thread, Range rows) const {
    const int64_t copy = in_chunks_ ? thread : 0;
    const int64_t offset = (in_chunks_ ? chunk_ - rows.size() : rows.begin) * size_.gate_row;
    return {.input = dinput_.at(operands, copy) + offset,
            .recurrent = drecurrent_.at(operands, copy) + offset};
  }

  void run_band(const Operands& operands, int64_t index, int thread) const {
    const PackedSequences::Band band = sequences_.band(operands, index);
    simd::CellRows cells = start_cells(operands, thread);
    load_state(band, operands.in(d_last), cells.h);
    load_state(band, operands.in(d_last_c), cells.c);

    // The packed rows whose gates' gradients are made, and not yet used.
    Range waiting{band.packed.end, band.packed.end};
    const auto use_waiting = [&] {
      use_chunk(operands, thread, waiting, {.index = index, .is_new = waiting.end == band.packed.end});
      waiting.end = waiting.begin;
    };
    for (int64_t step = band.steps() - 1; step >= 0; --step) {
      cells.rows = band.alive(step);
      if (in_chunks_ && waiting.size() + cells.rows > chunk_) use_waiting();
      waiting.begin -= cells.rows;
      step_back(operands, cells, waiting.begin, dgates_of(operands, thread, waiting));
      if (step > 0 || writes_d_initial_h_) add_through_recurrent_weights(operands, thread, cells, step);
    }
    if (in_chunks_) use_waiting();
    if (writes_d_initial_h_) store_state(band, cells.h, operands.out(initial_h));
    if (operands.in(initial_c) != nullptr) store_state(band, cells.c, operands.out(initial_c));
    if (writes_dx_) sequences_.clear_padding(band, inputs_at(operands.outputs[x]));
  }

  /// Makes the gates' gradients of the step that starts at packed row `first`.
  void step_back(const Operands& operands, simd::CellRows& cells, int64_t first, GateGradients dgates) const {
    if (operands.in(d_sequence) != nullptr) {
      sequences_.gather(operands, states_at(operands.inputs[d_sequence]), {first, first + cells.rows},
                        {cells.h, size_.hidden}, /*add=*/true);
    }
    cells.kept = operands.in(reserve) + first * size_.kept_row;
    cells.input = {dgates.input, size_.gate_row};
    cells.recurrent = {dgates.recurrent, size_.gate_row};
    cell_.step_back(cells);
  }

  /// Completes the gradient of the h before this step, and meanwhile fetches what the step before it kept.
  void add_through_recurrent_weights(const Operands& operands, int thread, const simd::CellRows& cells,
                                     int64_t step) const {
    const int64_t kept = step > 0 ? cells.rows * size_.kept_row : 0;
    recurrent_weights_.multiply(operands, {.thread = thread,
                                           .m = cells.rows,
                                           .a = cells.recurrent.data,
                                           .a_row = cells.recurrent.stride,
                                           .c = cells.h,
                                           .c_row = size_.hidden,
                                           .accumulate = true,
                                           .ahead = {cells.kept - kept, kept}});
  }

  /// One part of the sums.
  struct Part {
    int64_t index;
    bool is_new;
  };

  /// The second half for one part of all the packed rows. An empty part still has a chunk, to start its sums.
  void use_part(const Operands& operands, int thread, int64_t part, int64_t packed_row_count) const {
    const Range rows = part_of(packed_row_count, parts_, part);
    for (int64_t first = rows.begin; first == rows.begin || first < rows.end; first += chunk_)
      use_chunk(operands, thread, block_from(first, chunk_, rows.end),
                {.index = part, .is_new = first == rows.begin});
  }

  void use_chunk(const Operands& operands, int thread, Range rows, Part part) const {
    const GateGradients dgates = dgates_of(operands, thread, rows);
    const simd::Rows buffer = sums_.input_rows(operands, thread);
    sequences_.gather(operands, inputs_at(operands.inputs[x]), rows, buffer);
    sums_.add(operands, thread,
              {.rows = rows.size(),
               .kept = operands.in(reserve) + rows.begin * size_.kept_row,
               .dgates = dgates,
               .part = part.index,
               .starts_part = part.is_new});
    if (writes_dx_) write_dx(operands, thread, rows, dgates.input, buffer);
  }

  /// The rows are made in `buffer`, few enough at a time to go by panels, and then moved to their places.
  void write_dx(const Operands& operands, int thread, Range rows, const float* dinput,
                const simd::Rows& buffer) const {
    const int64_t piece = even_block(rows.size(), gradient_chunk_rows / 2, simd::tile_rows);
    for (int64_t done = 0; done < rows.size(); done += piece) {
      const int64_t count = std::min(piece, rows.size() - done);
      input_weights_.multiply(operands, {.thread = thread,
                                         .m = count,
                                         .a = dinput + done * size_.gate_row,
                                         .a_row = size_.gate_row,
                                         .c = buffer.data,
                                         .c_row = buffer.stride});
      sequences_.scatter(operands, buffer, {rows.begin + done, rows.begin + done + count},
                         inputs_at(operands.outputs[x]));
    }
  }

  bool writes_dx_, writes_d_initial_h_;
  int64_t chunk_, parts_;
  PackedMatrix recurrent_weights_, input_weights_;
  Scratch<float> dinput_, drecurrent_;
  RecurrentSums sums_;
};

}  // namespace

Kernel recurrent_backward(const Node& node, const ops::Recurrence& op, const Context& context) {
  Workspace workspace;
  const BackwardPass pass(node, op, context, workspace);
  return workspace.kernel(recurrent_kernel_name, pass);
}

}  // namespace plumb::cpu::tuned
