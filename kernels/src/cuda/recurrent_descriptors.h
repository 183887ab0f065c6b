#pragma once

#include "cuda/handle.h"
#include "cuda/recurrent_layer.h"

namespace plumb::cuda {

/// A layer whose rows all have the full length, as cuDNN's RNN calls take it. Making these needs no GPU.
struct RnnDescriptors {
  /// Throws Error if cuDNN refuses them.
  RnnDescriptors(const RecurrentLayer& layer, cudnnRNNAlgo_t algorithm);

  Handle<cudnnRNNDescriptor_t> rnn;
  /// [step, row, value]
  Handle<cudnnRNNDataDescriptor_t> x, y;
  /// The state, and an LSTM's cell state, which is null for a GRU.
  Handle<cudnnTensorDescriptor_t> h, c;
};

/// A run of bytes that is the same in one of the op's four weights and in cuDNN's weight space.
struct WeightPiece {
  ops::Recurrence::Input weight;
  size_t in_weight, in_space, bytes;
};

/// Asks cuDNN where it keeps each gate's matrix and bias. Neighbours are joined into one piece.
std::vector<WeightPiece> weight_pieces(const RecurrentLayer& layer, cudnnRNNDescriptor_t rnn,
                                       size_t space_bytes);

}  // namespace plumb::cuda
