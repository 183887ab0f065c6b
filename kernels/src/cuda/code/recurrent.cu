#include "cuda/code/cells.cuh"
#include "cuda/code/recurrent.h"

namespace plumb::cuda {
namespace {

template <bool to_steps>
__device__ void reorder(const ReorderArguments& args) {
  const Sequences& sequences = args.sequences;
  const int64_t count = sequences.time * sequences.rows * args.width;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const int64_t vector = i / args.width;
    const int64_t row = vector % sequences.rows;
    const Place place(sequences, vector / sequences.rows, row, length_of(sequences, row));
    const int64_t in_row = i + (place.by_row - vector) * args.width;
    if constexpr (to_steps) {
      store(args.by_step, i, place.idle ? 0.0F : load(args.by_row, in_row));
    } else {
      store(args.by_row, in_row, place.idle ? 0.0F : load(args.by_step, i));
    }
  }
}

/// Calls body(unit, row, item) for this thread's units at one step.
template <class Body>
__device__ void for_each_unit(const Cells& cells, int64_t step, const Body& body) {
  for (int64_t item = thread_in_grid(); item < cells.sequences.rows * cells.hidden;
       item += threads_in_grid()) {
    const int64_t row = item / cells.hidden;
    body(Unit(cells, step, row, item % cells.hidden, length_of(cells.sequences, row)), row, item);
  }
}

}  // namespace

PLUMB_KERNEL(order_by_step, ReorderArguments, 256) { reorder<true>(args); }
PLUMB_KERNEL(order_by_row, ReorderArguments, 256) { reorder<false>(args); }

// A step has few items, and small blocks spread them over more multiprocessors.
PLUMB_KERNEL(advance_cell, CellArguments, 128) {
  const Cells& cells = args.cells;
  for_each_unit(cells, args.step, [&](const Unit& unit, int64_t row, int64_t item) {
    Kept kept{};
    if (!unit.place.idle) {
      Gates from_input = unit.reserved_gates();
      Gates from_state = unit.of_gates([&](int gate) {
        return args.from_state[(row * cells.gates() + gate) * cells.hidden + unit.index];
      });
      from_input += unit.biases(args.bias_ih);
      from_state += unit.biases(args.bias_hh);
      const float before = cells.is_lstm ? unit.before(cells.reserve.inner, args.initial.c)
                                         : unit.before(cells.reserve.states, args.initial.h);
      kept = advance(cells.is_lstm, from_input, from_state, before);
      unit.keep(kept);
    }
    store(args.state, item, kept.state);
    if (args.sequence.data != nullptr) store(args.sequence, unit.in_sequence(), kept.state);
    if (unit.place.is_last) store_states(args.last, item, kept.state, kept.inner);
    // A row of length 0 has no last step, and ends as it began.
    if (unit.is_first && unit.place.idle)
      store_states(args.last, item, load_or_zero(args.initial.h, item), load_or_zero(args.initial.c, item));
  });
}

PLUMB_KERNEL(retreat_cell, CellGradArguments, 128) {
  for_each_unit(args.cells, args.step, [&](const Unit& unit, int64_t row, int64_t item) {
    if (unit.place.idle) return store_gradients(args, unit, {}, 0);
    const Recalled step(args, unit);
    const bool is_last = unit.place.is_last;
    const float d_state = is_last ? load_or_zero(args.d_last.h, item) : args.through_product[item];
    float carried = is_last ? load_or_zero(args.d_last.c, item) : args.carried[item];
    const BiasParts parts = retreat(args, step, d_state, carried);
    args.carried[item] = carried;
#pragma unroll
    for (int part = 0; part < bias_parts; ++part)
      args.bias_sums[(row * bias_parts + part) * args.cells.hidden + unit.index] += parts[part];
    store_gradients(args, unit, parts, step.state_before);
  });
}

PLUMB_KERNEL(retreat_to_start, CellGradArguments, 128) {
  for_each_unit(args.cells, 0, [&](const Unit& unit, int64_t /*row*/, int64_t item) {
    if (unit.place.idle)
      return store_states(args.d_initial, item, load_or_zero(args.d_last.h, item),
                          load_or_zero(args.d_last.c, item));
    const float d_state = args.d_initial.h.data != nullptr ? args.through_product[item] : 0.0F;
    store_initial_gradients(args, item, d_state, args.carried[item]);
  });
}

PLUMB_KERNEL(total_biases, BiasGradArguments, 64) {
  const int64_t columns = bias_parts * args.hidden;
  for (int64_t column = thread_in_grid(); column < columns; column += threads_in_grid()) {
    float total = 0;
    for (int64_t row = 0; row < args.rows; ++row) total += args.bias_sums[row * columns + column];
    const int64_t part = column / args.hidden;
    if (args.is_lstm || part < 3) store(args.d_bias_ih, column, total);
    if (args.is_lstm || part < 2) {
      store(args.d_bias_hh, column, total);
    } else if (part == 3) {
      store(args.d_bias_hh, column - args.hidden, total);
    }
  }
}

}  // namespace plumb::cuda
