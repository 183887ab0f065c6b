#pragma once

#include "cuda/code/operands.h"

// An op's sequences are [row, time, value]. These kernels work on [step, row, value], where a row's step 0 is
// the first that the cell takes: its last time in reverse. Steps from a row's length on are idle.

namespace plumb::cuda {

struct Sequences {
  int64_t rows, time;
  bool reverse;
  /// Optional. One that is out of range is clamped.
  const int64_t* lengths;
};

/// Between the two orders, with zeros in what is idle. An item is a value.
struct ReorderArguments {
  Sequences sequences;
  int64_t width;
  Buffer by_row, by_step;
};
extern const Entry<ReorderArguments> order_by_step;
extern const Entry<ReorderArguments> order_by_row;

/// What the forward pass keeps for its gradient, by step. Idle steps hold anything.
struct Reserve {
  /// [step, row, gate, hidden]: the input's products before a step is taken, and the gates' values after.
  float* gates;
  /// [step, row, hidden]: an LSTM's cell state, or the recurrent half of a GRU's candidate.
  float* inner;
  float* states;
};

struct Cells {
  constexpr int gates() const { return is_lstm ? 4 : 3; }

  Sequences sequences;
  bool is_lstm;
  int64_t hidden;
  Reserve reserve;
};

/// The states at one end of the sequences, or their gradients: [row, hidden], and each optional. c is
/// float32.
struct CellStates {
  Buffer h, c;
};

struct CellOperands {
  Cells cells;
  Buffer bias_ih, bias_hh;
  CellStates initial;
  /// The op's results, each optional.
  Buffer sequence;
  CellStates last;
};

/// One step of every row. An item is one unit of one row.
struct CellArguments : CellOperands {
  int64_t step;
  /// [row, gate, hidden]: the products of the state before.
  const float* from_state;
  /// [row, hidden]: the new state, as an operand of the next product.
  Buffer state;
};
extern const Entry<CellArguments> advance_cell;

/// An LSTM's four gates, or a GRU's three and then the recurrent half of its candidate.
constexpr int bias_parts = 4;

struct CellGradOperands {
  Cells cells;
  /// The op's operands, each optional, and the results that need no product over the sequence.
  Buffer d_sequence;
  CellStates initial, d_last, d_initial;
  /// [row, bias_parts, hidden]: the sums over the steps.
  float* bias_sums;
  /// [step, row, gate, hidden]: the gradients of the two halves of the gates, which an LSTM has in one
  /// buffer.
  Buffer d_from_input, d_from_state;
  /// [step, row, hidden]
  Buffer states_before;
};

/// One step of every row, which adds to `bias_sums`.
struct CellGradArguments : CellGradOperands {
  int64_t step;
  /// [row, hidden]: what the next step passes back through its product, and directly. The step replaces the
  /// second with its own. Neither is read at a row's last step.
  const float* through_product;
  float* carried;
};
extern const Entry<CellGradArguments> retreat_cell;
/// After step 0, and its product if `d_initial` has an h: stores `d_initial`.
extern const Entry<CellGradArguments> retreat_to_start;

/// Totals `bias_sums` over the rows. An item is one of its columns.
struct BiasGradArguments {
  bool is_lstm;
  int64_t rows, hidden;
  const float* bias_sums;
  Buffer d_bias_ih, d_bias_hh;
};
extern const Entry<BiasGradArguments> total_biases;

}  // namespace plumb::cuda
