#pragma once

#include "cuda/code/recurrent.h"

// Kernels that take a recurrent layer through all its steps. Rows do not affect one another, so a block takes
// whole rows, and never waits for another block. Each of its threads keeps `hidden` of the recurrent weights
// on the chip: the first in registers, and the rest in shared memory.

namespace plumb::cuda {

/// How a layer lies in a block.
struct OnChip {
  static constexpr int most_threads = 512;
  /// Of 16 bytes each.
  static constexpr int packs_in_registers = 14;

  constexpr OnChip(int gate_count, int hidden_size, int pack_width)
      : gates(gate_count),
        hidden(hidden_size),
        width(pack_width),
        packs((hidden + 2 * width - 1) / (2 * width) * 2) {}

  /// One for each unit of each gate, in whole warps.
  constexpr int threads() const { return (gates * hidden + 31) / 32 * 32; }
  /// The length of a vector that is multiplied, which ends in zeros.
  constexpr int padded() const { return packs * width; }
  constexpr int packs_in_shared() const {
    return packs > packs_in_registers ? packs - packs_in_registers : 0;
  }
  /// The weights, a vector for each gate, and a product for each thread.
  constexpr int shared_bytes() const {
    return 16 * packs_in_shared() * threads() + 4 * (gates * padded() + threads());
  }

  int gates, hidden, width;
  /// Of each thread: an even number.
  int packs;
};

template <class Operands>
struct PersistentArguments : Operands {
  void* weight_hh;
};

// These have only the packings of a fixed type, which is that of the weights.
extern const Packings<PersistentArguments<CellOperands>> advance_sequences;
extern const Packings<PersistentArguments<CellGradOperands>> retreat_sequences;

}  // namespace plumb::cuda
