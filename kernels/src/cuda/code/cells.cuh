#pragma once

#include "cuda/code/prelude.cuh"
#include "cuda/code/recurrent.h"

// One hidden unit of an LSTM or a GRU, for the kernels that take one step and those that take all.

namespace plumb::cuda {

__device__ inline int64_t length_of(const Sequences& sequences, int64_t row) {
  const int64_t given = sequences.lengths != nullptr ? sequences.lengths[row] : sequences.time;
  return given < 0 ? 0 : given < sequences.time ? given : sequences.time;
}

__device__ inline float load_or_zero(const Buffer& optional, int64_t index) {
  return optional.data != nullptr ? load(optional, index) : 0.0F;
}

template <DType type>
__device__ inline CellStates fixed(const CellStates& states) {
  return {fixed<type>(states.h), fixed<DType::float32>(states.c)};
}

/// Stores those that are wanted.
__device__ inline void store_states(const CellStates& states, int64_t index, float h, float c) {
  if (states.h.data != nullptr) store(states.h, index, h);
  if (states.c.data != nullptr) store(states.c, index, c);
}

/// Where one step of one row lies.
struct Place {
  __device__ Place(const Sequences& sequences, int64_t step, int64_t row, int64_t length)
      : idle(step >= length),
        is_last(step + 1 == length),
        by_step(step * sequences.rows + row),
        // Idle steps stand for the times of the padding, so that every time is some step's.
        by_row(row * sequences.time + (sequences.reverse && !idle ? length - 1 - step : step)) {}

  bool idle, is_last;
  int64_t by_step, by_row;
};

/// A value for each gate. A GRU has no fourth.
using Gates = Floats<4>;

/// What a step leaves in the Reserve.
struct Kept {
  Gates gates;
  float inner, state;
};

/// One hidden unit of one row, at one step.
struct Unit {
  __device__ Unit(const Cells& layer, int64_t step, int64_t row, int64_t unit, int64_t length)
      : cells(layer), index(unit), is_first(step == 0), place(layer.sequences, step, row, length) {}

  /// Offsets in [step, row, hidden], [row, time, hidden] and [step, row, gate, hidden].
  __device__ int64_t in_steps() const { return place.by_step * cells.hidden + index; }
  __device__ int64_t in_sequence() const { return place.by_row * cells.hidden + index; }
  __device__ int64_t in_gates(int gate) const {
    return (place.by_step * cells.gates() + gate) * cells.hidden + index;
  }

  /// value(gate) for each gate that the cell has.
  template <class Value>
  __device__ Gates of_gates(const Value& value) const {
    return each<4>([&](int gate) { return gate < 3 || cells.is_lstm ? value(gate) : 0.0F; });
  }

  __device__ Gates reserved_gates() const {
    return of_gates([&](int gate) { return cells.reserve.gates[in_gates(gate)]; });
  }

  __device__ Gates biases(const Buffer& bias) const {
    return of_gates([&](int gate) { return load(bias, gate * cells.hidden + index); });
  }

  /// Its value at the step before.
  __device__ float before(const float* by_step, const Buffer& initial) const {
    return is_first ? load_or_zero(initial, in_steps())
                    : by_step[in_steps() - cells.sequences.rows * cells.hidden];
  }

  __device__ void keep(const Kept& kept) const {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      if (gate < 3 || cells.is_lstm) cells.reserve.gates[in_gates(gate)] = kept.gates[gate];
    }
    cells.reserve.inner[in_steps()] = kept.inner;
    cells.reserve.states[in_steps()] = kept.state;
  }

  const Cells& cells;
  int64_t index;
  bool is_first;
  Place place;
};

__device__ inline float logistic(float value) { return 1.0F / (1.0F + expf(-value)); }

/// Both halves have their biases. `before` is an LSTM's cell state, or a GRU's state.
__device__ inline Kept advance(bool is_lstm, const Gates& from_input, const Gates& from_state, float before) {
  const float first = logistic(from_input[0] + from_state[0]);
  const float second = logistic(from_input[1] + from_state[1]);
  if (is_lstm) {
    const float candidate = tanhf(from_input[2] + from_state[2]);
    const float output = logistic(from_input[3] + from_state[3]);
    const float cell = second * before + first * candidate;
    return {{{first, second, candidate, output}}, cell, output * tanhf(cell)};
  }
  const float candidate = tanhf(from_input[2] + first * from_state[2]);
  return {{{first, second, candidate, 0}}, from_state[2], (1 - second) * candidate + second * before};
}

/// What the gradient reads of one step that is not idle.
struct Recalled {
  Recalled() = default;
  __device__ Recalled(const CellGradOperands& at, const Unit& unit)
      : gates(unit.reserved_gates()),
        inner(unit.cells.reserve.inner[unit.in_steps()]),
        inner_before(unit.cells.is_lstm ? unit.before(unit.cells.reserve.inner, at.initial.c) : 0),
        state_before(unit.before(unit.cells.reserve.states, at.initial.h)),
        d_sequence(at.d_sequence.data != nullptr ? fetch<1>(at.d_sequence, unit.in_sequence())
                                                 : Fetched<1>{}) {}

  Gates gates;
  float inner, inner_before, state_before;
  Fetched<1> d_sequence;
};

using BiasParts = Floats<bias_parts>;

/// Returns the gradients of the bias's parts, and replaces `carried` by what passes straight back.
__device__ inline BiasParts retreat(const CellGradOperands& at, const Recalled& step, float d_state,
                                    float& carried) {
  d_state += widen(at.d_sequence, step.d_sequence)[0];
  const float candidate = step.gates[2];
  if (at.cells.is_lstm) {
    const float input = step.gates[0];
    const float forget = step.gates[1];
    const float output = step.gates[3];
    const float squashed = tanhf(step.inner);
    const float d_cell = carried + d_state * output * (1 - squashed * squashed);
    carried = d_cell * forget;
    return {{d_cell * candidate * input * (1 - input), d_cell * step.inner_before * forget * (1 - forget),
             d_cell * input * (1 - candidate * candidate), d_state * squashed * output * (1 - output)}};
  }
  const float reset = step.gates[0];
  const float update = step.gates[1];
  d_state += carried;
  carried = d_state * update;
  const float d_candidate = d_state * (1 - update) * (1 - candidate * candidate);
  return {{d_candidate * step.inner * reset * (1 - reset),
           d_state * (step.state_before - candidate) * update * (1 - update), d_candidate,
           d_candidate * reset}};
}

/// From what a row's first step passed back through its product, and directly.
__device__ inline void store_initial_gradients(const CellGradOperands& at, int64_t index, float d_state,
                                               float carried) {
  store_states(at.d_initial, index, at.cells.is_lstm ? d_state : d_state + carried, carried);
}

/// The gradients of the gates' recurrent halves.
__device__ inline Gates recurrent_half(bool is_lstm, const BiasParts& parts) {
  return {{parts[0], parts[1], is_lstm ? parts[2] : parts[3], parts[3]}};
}

/// Stores the operands of the products that give the gradients of the input and the weights.
__device__ inline void store_gradients(const CellGradOperands& at, const Unit& unit, const BiasParts& parts,
                                       float state_before) {
  const Gates recurrent = recurrent_half(at.cells.is_lstm, parts);
  store(at.states_before, unit.in_steps(), state_before);
#pragma unroll
  for (int gate = 0; gate < 3; ++gate) {
    store(at.d_from_input, unit.in_gates(gate), parts[gate]);
    if (!at.cells.is_lstm) store(at.d_from_state, unit.in_gates(gate), recurrent[gate]);
  }
  if (at.cells.is_lstm) store(at.d_from_input, unit.in_gates(3), parts[3]);
}

}  // namespace plumb::cuda
