#pragma once

#include "cpu/tuned/partial_sums.h"
#include "cpu/tuned/recurrent.h"

namespace plumb::cpu::tuned {

/// The gradients of the gates' two halves, for some packed rows. An LSTM's two are the same array.
struct GateGradients {
  float *input, *recurrent;
};

/// The gradients of a recurrent layer's weights and biases, summed a chunk of packed rows at a time.
///
/// Each packed row has the factors [x, 1, h], where h is the state that its step began with. An LSTM's
/// gradients are then one product, of the transposed factors and the gates' gradients. A GRU's halves have
/// different gradients, so it has two, of [x, 1] and of [1, h], and its sums have a row for each bias.
class RecurrentSums {
 public:
  /// There are sums for each of `parts`, which one thread at a time may add to.
  RecurrentSums(const Context& context, Workspace& workspace, const RecurrentSizes& size, Cell cell,
                int64_t parts, int64_t chunk_rows);

  struct Chunk {
    int64_t rows;
    /// The chunk's rows of the reserve.
    float* kept;
    GateGradients dgates;
    /// Each part's first chunk must start its sums, even with no rows.
    int64_t part;
    bool starts_part;
  };
  void add(const Operands& operands, int thread, const Chunk& chunk) const;

  /// On all threads. Adds up the parts into the node's outputs.
  void store(const Operands& operands) const;

  /// Where add() finds the chunk's rows of x. Between its calls, the thread may use them as it likes.
  simd::Rows input_rows(const Operands& operands, int thread) const {
    return {factors_.at(operands, thread), factor_row_};
  }

 private:
  /// Those after x.
  void gather_factors(const Chunk& chunk, const simd::Rows& factors) const;

  /// Some rows of the sums, and what is multiplied to make them: that many columns of the factors.
  struct Term {
    Range sum_rows;
    const float* factors;
    const float* dgates;
  };
  void add_term(const Operands& operands, int thread, const Chunk& chunk, const Term& term) const;

  Context context_;
  RecurrentSizes size_;
  bool is_lstm_;
  int64_t factor_row_, sum_rows_;
  PartialSums sums_;
  Scratch<float> factors_, tiles_;
};

}  // namespace plumb::cpu::tuned
