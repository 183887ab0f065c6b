#include "cpu/library/eigen/parts.h"

// The elementwise part of one step of one row of a recurrent layer.

namespace plumb::cpu::library::PLUMB_ISA {
namespace {

/// Cuts rows into parts as wide as the hidden state.
struct Parts {
  int64_t width;

  Floats operator()(float* row, int index = 0, int count = 1) const {
    return {row + index * width, count * width};
  }
};

void lstm_step(const Kept& kept, float* recurrent, float* hidden, float* cell) {
  const Parts part{kept.hidden};
  part(kept.gates, 0, 4) += part(recurrent, 0, 4);
  part(kept.gates, 0, 2) = part(kept.gates, 0, 2).logistic();
  part(kept.gates, 2) = part(kept.gates, 2).tanh();
  part(kept.gates, 3) = part(kept.gates, 3).logistic();
  part(cell) = part(kept.gates, 1) * part(cell) + part(kept.gates, 0) * part(kept.gates, 2);
  part(kept.extra) = part(cell);
  part(hidden) = part(kept.gates, 3) * part(cell).tanh();
}

void gru_step(const Kept& kept, float* recurrent, float* hidden) {
  const Parts part{kept.hidden};
  Floats candidate = part(kept.gates, 2);
  part(kept.gates, 0, 2) = (part(kept.gates, 0, 2) + part(recurrent, 0, 2)).logistic();
  part(kept.extra) = part(recurrent, 2);
  candidate = (candidate + part(kept.gates, 0) * part(kept.extra)).tanh();
  part(hidden) = candidate + part(kept.gates, 1) * (part(hidden) - candidate);
}

void lstm_step_back(const Kept& kept, float* previous_cell, float* d_hidden, float* d_cell, float* d_gates) {
  const Parts part{kept.hidden};
  const Floats in = part(kept.gates, 0), forget = part(kept.gates, 1);
  const Floats candidate = part(kept.gates, 2), out = part(kept.gates, 3);
  Floats dh = part(d_hidden), dc = part(d_cell), squashed = part(d_gates, 3);
  squashed = part(kept.extra).tanh();
  dc += dh * out * (1 - squashed.square());
  part(d_gates, 0) = dc * candidate * in * (1 - in);
  part(d_gates, 1) = dc * part(previous_cell) * forget * (1 - forget);
  part(d_gates, 2) = dc * in * (1 - candidate.square());
  part(d_gates, 3) = dh * squashed * out * (1 - out);
  dc *= forget;
  dh.setZero();
}

void gru_step_back(const Kept& kept, float* d_hidden, float* d_gates, float* d_recurrent) {
  const Parts part{kept.hidden};
  const Floats reset = part(kept.gates, 0), update = part(kept.gates, 1), candidate = part(kept.gates, 2);
  Floats dh = part(d_hidden), d_candidate = part(d_gates, 2);
  d_candidate = dh * (1 - update) * (1 - candidate.square());
  part(d_gates, 0) = d_candidate * part(kept.extra) * reset * (1 - reset);
  part(d_gates, 1) = dh * (part(kept.previous) - candidate) * update * (1 - update);
  part(d_recurrent, 0, 3) = part(d_gates, 0, 3);
  part(d_recurrent, 2) *= reset;
  dh *= update;
}

}  // namespace

void add_cells(EigenRoutines& routines) {
  routines.lstm_step = lstm_step;
  routines.gru_step = gru_step;
  routines.lstm_step_back = lstm_step_back;
  routines.gru_step_back = gru_step_back;
}

}  // namespace plumb::cpu::library::PLUMB_ISA
