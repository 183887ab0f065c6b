#include "cuda/recurrent_descriptors.h"

#include <array>
#include <limits>

#include "cuda/backend.h"

namespace plumb::cuda {
namespace {

using enum ops::Recurrence::Input;

cudnnMathType_t math_type(const RecurrentLayer& layer) {
  if (is_half(layer.type)) return CUDNN_TENSOR_OP_MATH;
  // The default allows TF32.
  return layer.tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
}

Handle<cudnnTensorDescriptor_t> empty_tensor() {
  return make_handle(libraries().cudnnCreateTensorDescriptor, libraries().cudnnDestroyTensorDescriptor);
}

Handle<cudnnRNNDataDescriptor_t> sequences_of(const RecurrentLayer& layer, int64_t width) {
  auto data =
      make_handle(libraries().cudnnCreateRNNDataDescriptor, libraries().cudnnDestroyRNNDataDescriptor);
  const auto time = static_cast<int>(layer.time);
  const std::vector<int> all_lengths(layer.rows, time);
  check(libraries().cudnnSetRNNDataDescriptor(
      data.get(), cudnn_type(layer.type), CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, time,
      static_cast<int>(layer.rows), static_cast<int>(width), all_lengths.data(), /*paddingFill=*/nullptr));
  return data;
}

}  // namespace

RnnDescriptors::RnnDescriptors(const RecurrentLayer& layer, cudnnRNNAlgo_t algorithm) {
  const int64_t widest = std::max(layer.features, layer.gates);
  if (std::max(layer.tokens(), layer.gates) > std::numeric_limits<int>::max() / widest)
    throw Error("cuDNN's RNN takes fewer than 2^31 values in a tensor");
  const auto rows = static_cast<int>(layer.rows);
  const auto hidden = static_cast<int>(layer.hidden);

  rnn = make_handle(libraries().cudnnCreateRNNDescriptor, libraries().cudnnDestroyRNNDescriptor);
  check(libraries().cudnnSetRNNDescriptor_v8(
      rnn.get(), algorithm, layer.cell == Cell::lstm ? CUDNN_LSTM : CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
      CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, cudnn_type(layer.type), /*mathPrec=*/CUDNN_DATA_FLOAT,
      math_type(layer), static_cast<int>(layer.features), hidden, /*projSize=*/hidden, /*numLayers=*/1,
      /*dropoutDesc=*/nullptr, CUDNN_RNN_PADDED_IO_DISABLED));
  x = sequences_of(layer, layer.features);
  y = sequences_of(layer, layer.hidden);

  h = empty_tensor();
  const std::array sizes{1, rows, hidden};
  const std::array strides{rows * hidden, hidden, 1};
  check(libraries().cudnnSetTensorNdDescriptor(h.get(), cudnn_type(layer.type), 3, sizes.data(),
                                               strides.data()));
  if (layer.cell == Cell::lstm) c = h;
}

std::vector<WeightPiece> weight_pieces(const RecurrentLayer& layer, cudnnRNNDescriptor_t rnn,
                                       size_t space_bytes) {
  // cuDNN only adds offsets to this address, and not every version takes null.
  alignas(Memory::alignment) static const std::byte space{};
  const Handle<cudnnTensorDescriptor_t> matrix_type = empty_tensor();
  const Handle<cudnnTensorDescriptor_t> bias_type = empty_tensor();
  const auto gates = static_cast<int>(gate_count(layer.cell));

  std::vector<WeightPiece> pieces;
  for (const auto weight : {weight_ih, weight_hh, bias_ih, bias_hh}) {
    const bool is_bias = weight == bias_ih || weight == bias_hh;
    const bool of_state = weight == weight_hh || weight == bias_hh;
    const size_t bytes = layer.bytes(layer.hidden * (is_bias ? 1 : of_state ? layer.hidden : layer.features));
    // cuDNN's gates are in PyTorch's order, first those of the input and then those of the state.
    for (int gate = 0; gate < gates; ++gate) {
      void* matrix = nullptr;
      void* bias = nullptr;
      check(libraries().cudnnGetRNNWeightParams(layer.context.cudnn, rnn, /*pseudoLayer=*/0, space_bytes,
                                                &space, (of_state ? gates : 0) + gate, matrix_type.get(),
                                                &matrix, bias_type.get(), &bias));
      const size_t offset =
          reinterpret_cast<uintptr_t>(is_bias ? bias : matrix) - reinterpret_cast<uintptr_t>(&space);
      if (offset > space_bytes || bytes > space_bytes - offset)
        throw Error("cuDNN placed a recurrent weight outside its weight space");
      if (gate > 0 && pieces.back().in_space + pieces.back().bytes == offset) {
        pieces.back().bytes += bytes;
      } else {
        pieces.push_back({weight, gate * bytes, offset, bytes});
      }
    }
  }
  return pieces;
}

}  // namespace plumb::cuda
