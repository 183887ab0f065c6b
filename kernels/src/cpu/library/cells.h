#pragma once

#include "cpu/library/arrays.h"

// The elementwise part of one step of one row of a recurrent layer.

namespace plumb::cpu::library {

/// What a step keeps for its gradient.
struct Kept {
  /// On the way in, the input's share of each gate, with its bias; afterwards, the activated gates.
  Floats gates;
  /// An LSTM's new cell state, or the recurrent share of a GRU's candidate.
  Floats extra;
  /// The hidden state that the step began with.
  Floats previous;

  Floats gate(int index) { return part(gates, index); }
  Floats part(Floats all, int index, int count = 1) const {
    return {all.data() + index * extra.size(), count * extra.size()};
  }
};

/// `recurrent` is the hidden state's share of each gate, with its bias. Advances `hidden` and `cell`.
inline void lstm_step(Kept kept, const Floats& recurrent, Floats hidden, Floats cell) {
  kept.gates += recurrent;
  kept.part(kept.gates, 0, 2) = kept.part(kept.gates, 0, 2).logistic();
  kept.gate(2) = kept.gate(2).tanh();
  kept.gate(3) = kept.gate(3).logistic();
  cell = kept.gate(1) * cell + kept.gate(0) * kept.gate(2);
  kept.extra = cell;
  hidden = kept.gate(3) * cell.tanh();
}

inline void gru_step(Kept kept, const Floats& recurrent, Floats hidden) {
  kept.part(kept.gates, 0, 2) = (kept.part(kept.gates, 0, 2) + kept.part(recurrent, 0, 2)).logistic();
  kept.extra = kept.part(recurrent, 2);
  kept.gate(2) = (kept.gate(2) + kept.gate(0) * kept.extra).tanh();
  hidden = kept.gate(2) + kept.gate(1) * (hidden - kept.gate(2));
}

/// Takes `d_hidden` and `d_cell` back through the step, except for what passes through the recurrent weights.
inline void lstm_step_back(Kept kept, const Floats& previous_cell, Floats d_hidden, Floats d_cell,
                           const Floats& d_gates) {
  const Floats in = kept.gate(0), forget = kept.gate(1), candidate = kept.gate(2), out = kept.gate(3);
  Floats squashed = kept.part(d_gates, 3);
  squashed = kept.extra.tanh();
  d_cell += d_hidden * out * (1 - squashed.square());
  kept.part(d_gates, 0) = d_cell * candidate * in * (1 - in);
  kept.part(d_gates, 1) = d_cell * previous_cell * forget * (1 - forget);
  kept.part(d_gates, 2) = d_cell * in * (1 - candidate.square());
  kept.part(d_gates, 3) = d_hidden * squashed * out * (1 - out);
  d_cell *= forget;
  d_hidden.setZero();
}

/// The reset gate makes the gradients of the input's share and of the recurrent share differ.
inline void gru_step_back(Kept kept, Floats d_hidden, const Floats& d_gates, Floats d_recurrent) {
  const Floats reset = kept.gate(0), update = kept.gate(1), candidate = kept.gate(2);
  Floats d_candidate = kept.part(d_gates, 2);
  d_candidate = d_hidden * (1 - update) * (1 - candidate.square());
  kept.part(d_gates, 0) = d_candidate * kept.extra * reset * (1 - reset);
  kept.part(d_gates, 1) = d_hidden * (kept.previous - candidate) * update * (1 - update);
  d_recurrent = d_gates;
  kept.part(d_recurrent, 2) *= reset;
  d_hidden *= update;
}

}  // namespace plumb::cpu::library
