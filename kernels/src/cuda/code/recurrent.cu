#include "cuda/code/prelude.cuh"
#include "cuda/code/recurrent.h"

namespace plumb::cuda {
namespace {

/// Where one step of one row lies.
struct Place {
  __device__ Place(const Sequences& sequences, int64_t step, int64_t row) {
    const int64_t given = sequences.lengths != nullptr ? sequences.lengths[row] : sequences.time;
    const int64_t length = given < sequences.time ? given : sequences.time;
    idle = step >= length;
    is_last = step + 1 == length;
    by_step = step * sequences.rows + row;
    // Idle steps stand for the times of the padding, so that every time is some step's.
    by_row = row * sequences.time + (sequences.reverse && !idle ? length - 1 - step : step);
  }

  bool idle, is_last;
  int64_t by_step, by_row;
};

template <bool to_steps>
__device__ void reorder(const ReorderArguments& args) {
  const Sequences& sequences = args.sequences;
  const int64_t count = sequences.time * sequences.rows * args.width;
  for (int64_t i = thread_in_grid(); i < count; i += threads_in_grid()) {
    const int64_t vector = i / args.width;
    const Place place(sequences, vector / sequences.rows, vector % sequences.rows);
    const int64_t in_row = i + (place.by_row - vector) * args.width;
    if constexpr (to_steps) {
      store(args.by_step, i, place.idle ? 0.0F : load(args.by_row, in_row));
    } else {
      store(args.by_row, in_row, place.idle ? 0.0F : load(args.by_step, i));
    }
  }
}

/// One hidden unit of one row, at one step.
struct Unit {
  __device__ Unit(const CellStep& step, int64_t item)
      : at(step), row(item / at.hidden), index(item % at.hidden), place(at.sequences, at.step, row) {}

  __device__ int gates() const { return at.is_lstm ? 4 : 3; }
  /// Offsets in [step, row, hidden], [row, time, hidden] and [step, row, gate, hidden].
  __device__ int64_t in_steps() const { return place.by_step * at.hidden + index; }
  __device__ int64_t in_sequence() const { return place.by_row * at.hidden + index; }
  __device__ int64_t in_gates(int gate) const { return (place.by_step * gates() + gate) * at.hidden + index; }

  __device__ float& gate(int which) const { return at.reserve.gates[in_gates(which)]; }
  __device__ float& inner() const { return at.reserve.inner[in_steps()]; }
  /// Its value at the step before, which starts as 0.
  __device__ float before(const float* by_step) const {
    return at.step > 0 ? by_step[in_steps() - at.sequences.rows * at.hidden] : 0.0F;
  }

  const CellStep& at;
  int64_t row, index;
  Place place;
};

__device__ float logistic(float value) { return 1.0F / (1.0F + expf(-value)); }

/// Returns the new state.
__device__ float advance(const CellArguments& args, const Unit& unit) {
  const CellStep& at = args.at;
  const auto from_input = [&](int gate) {
    return unit.gate(gate) + load(args.bias_ih, gate * at.hidden + unit.index);
  };
  const auto from_state = [&](int gate) {
    return args.from_state[(unit.row * unit.gates() + gate) * at.hidden + unit.index] +
           load(args.bias_hh, gate * at.hidden + unit.index);
  };
  // All are read before any is written, so that the reads can be in flight together.
  if (at.is_lstm) {
    const float input = logistic(from_input(0) + from_state(0));
    const float forget = logistic(from_input(1) + from_state(1));
    const float candidate = tanhf(from_input(2) + from_state(2));
    const float output = logistic(from_input(3) + from_state(3));
    const float cell = forget * unit.before(at.reserve.inner) + input * candidate;
    unit.gate(0) = input;
    unit.gate(1) = forget;
    unit.gate(2) = candidate;
    unit.gate(3) = output;
    unit.inner() = cell;
    return output * tanhf(cell);
  }
  const float reset = logistic(from_input(0) + from_state(0));
  const float update = logistic(from_input(1) + from_state(1));
  const float recurrent = from_state(2);
  const float candidate = tanhf(from_input(2) + reset * recurrent);
  const float state = (1 - update) * candidate + update * unit.before(at.reserve.states);
  unit.gate(0) = reset;
  unit.gate(1) = update;
  unit.gate(2) = candidate;
  unit.inner() = recurrent;
  return state;
}

// These two return the gradients of the bias's parts, and replace `carried` by what passes straight back.

__device__ Floats<bias_parts> retreat_lstm(const Unit& unit, float d_state, float& carried) {
  const float input = unit.gate(0);
  const float forget = unit.gate(1);
  const float candidate = unit.gate(2);
  const float output = unit.gate(3);
  const float squashed = tanhf(unit.inner());
  const float d_cell = carried + d_state * output * (1 - squashed * squashed);
  carried = d_cell * forget;
  return {{d_cell * candidate * input * (1 - input),
           d_cell * unit.before(unit.at.reserve.inner) * forget * (1 - forget),
           d_cell * input * (1 - candidate * candidate), d_state * squashed * output * (1 - output)}};
}

__device__ Floats<bias_parts> retreat_gru(const Unit& unit, float d_state, float& carried) {
  const float reset = unit.gate(0);
  const float update = unit.gate(1);
  const float candidate = unit.gate(2);
  d_state += carried;
  carried = d_state * update;
  const float d_candidate = d_state * (1 - update) * (1 - candidate * candidate);
  return {{d_candidate * unit.inner() * reset * (1 - reset),
           d_state * (unit.before(unit.at.reserve.states) - candidate) * update * (1 - update), d_candidate,
           d_candidate * reset}};
}

__device__ Floats<bias_parts> retreat(const CellGradArguments& args, const Unit& unit, int64_t item) {
  float d_state = args.d_sequence.data != nullptr ? load(args.d_sequence, unit.in_sequence()) : 0.0F;
  float carried = 0;
  if (!unit.place.is_last) {
    d_state += args.through_product[item];
    carried = args.carried[item];
  } else if (args.d_last.data != nullptr) {
    d_state += load(args.d_last, item);
  }
  const Floats<bias_parts> parts =
      args.at.is_lstm ? retreat_lstm(unit, d_state, carried) : retreat_gru(unit, d_state, carried);
  args.carried[item] = carried;
#pragma unroll
  for (int part = 0; part < bias_parts; ++part)
    args.bias_sums[(unit.row * bias_parts + part) * args.at.hidden + unit.index] += parts[part];
  return parts;
}

}  // namespace

PLUMB_KERNEL(order_by_step, ReorderArguments, 256) { reorder<true>(args); }
PLUMB_KERNEL(order_by_row, ReorderArguments, 256) { reorder<false>(args); }

// A step has few items, and small blocks spread them over more multiprocessors.
PLUMB_KERNEL(advance_cell, CellArguments, 128) {
  const CellStep& at = args.at;
  for (int64_t item = thread_in_grid(); item < at.sequences.rows * at.hidden; item += threads_in_grid()) {
    const Unit unit(at, item);
    const float state = unit.place.idle ? 0.0F : advance(args, unit);
    at.reserve.states[unit.in_steps()] = state;
    store(args.state, item, state);
    if (args.sequence.data != nullptr) store(args.sequence, unit.in_sequence(), state);
    // A row of length 0 has no last step, and keeps the 0 of its idle first one.
    if (args.last.data != nullptr && (unit.place.is_last || at.step == 0)) store(args.last, item, state);
  }
}

PLUMB_KERNEL(retreat_cell, CellGradArguments, 128) {
  const CellStep& at = args.at;
  for (int64_t item = thread_in_grid(); item < at.sequences.rows * at.hidden; item += threads_in_grid()) {
    const Unit unit(at, item);
    const float state_before = unit.place.idle ? 0.0F : unit.before(at.reserve.states);
    const Floats<bias_parts> parts = unit.place.idle ? Floats<bias_parts>{} : retreat(args, unit, item);
    store(args.states_before, unit.in_steps(), state_before);
#pragma unroll
    for (int gate = 0; gate < 3; ++gate) {
      store(args.d_from_input, unit.in_gates(gate), parts[gate]);
      if (!at.is_lstm) store(args.d_from_state, unit.in_gates(gate), gate == 2 ? parts[3] : parts[gate]);
    }
    if (at.is_lstm) store(args.d_from_input, unit.in_gates(3), parts[3]);
  }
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
