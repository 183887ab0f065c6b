#include <gmock/gmock.h>

#include "cuda/recurrent_descriptors.h"

// cuDNN itself takes these descriptors. Its weight space and its passes need a GPU.

namespace plumb::cuda {
namespace {

RecurrentLayer layer_of(Cell cell, const Shape& x, int64_t hidden, DType type, bool tf32 = false) {
  const ops::Recurrent op{{cell, /*reverse=*/false}};
  const int64_t gates = gate_count(cell) * hidden;
  Graph values;
  Node node{.op = op, .inputs = {}, .outputs = {}, .tf32 = tf32};
  for (const Shape& shape : {x, Shape{gates, x[2]}, Shape{gates, hidden}})
    node.inputs.push_back(values.add_value({shape, type}));
  node.inputs.resize(ops::Recurrence::reserve);
  return {op, node, Context{}};
}

TEST(CudnnRnn, TakesEachCellTypeAndAlgorithm) {
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    for (const auto& [type, tf32] : {std::pair{DType::float32, false},
                                     {DType::float32, true},
                                     {DType::float16, false},
                                     {DType::bfloat16, false}}) {
      for (const cudnnRNNAlgo_t algorithm :
           {CUDNN_RNN_ALGO_STANDARD, CUDNN_RNN_ALGO_PERSIST_STATIC, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H}) {
        EXPECT_NO_THROW(RnnDescriptors(layer_of(cell, {128, 250, 50}, 128, type, tf32), algorithm));
        EXPECT_NO_THROW(RnnDescriptors(layer_of(cell, {1, 1, 1}, 1, type, tf32), algorithm));
      }
    }
  }
}

TEST(CudnnRnn, RefusesWhatIsTooLongOrTooLarge) {
  const auto describe = [](const Shape& x) {
    return RnnDescriptors(layer_of(Cell::lstm, x, 4, DType::float32), CUDNN_RNN_ALGO_STANDARD);
  };
  EXPECT_NO_THROW(describe({2, 65535, 3}));
  EXPECT_THROW(describe({2, 65536, 3}), Error);
  EXPECT_THROW(describe({1024, 1024, 2048}), Error);
}

}  // namespace
}  // namespace plumb::cuda
