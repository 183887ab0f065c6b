#include "plumb/core/ops/embedding.h"

#include "check.h"
#include "plumb/core/functions.h"

namespace plumb {
namespace {

Shape embedded_shape(const TensorType& ids, int64_t features) {
  require(ids.dtype == DType::int64 && ids.shape.rank() < Shape::max_rank,
          "the ids must be int64, with at most {} axes", Shape::max_rank - 1);
  std::vector<int64_t> sizes(ids.shape.begin(), ids.shape.end());
  sizes.push_back(features);
  return Shape(sizes);
}

/// Calls visit(value of the table, value of the embedded ids) for each pair that a look-up joins.
template <class Visit>
void for_each_look_up(const Array& ids, Array& table, Array& embedded, const Visit& visit) {
  const int64_t features = table.shape[1];
  for (int64_t i = 0; i < embedded.shape.count(); ++i) {
    visit(table(static_cast<int64_t>(ids.values[i / features]), i % features), embedded.values[i]);
  }
}

}  // namespace

namespace ops {

Types Embedding::infer(const Types& in) {
  require_floating(in.at(1), "the weight");
  require(in[1].shape.rank() == 2, "the weight must be [vocabulary, features]");
  return {{embedded_shape(in[0], in[1].shape[1]), in[1].dtype}};
}

void Embedding::reference(Arrays& in, Arrays& out) {
  for_each_look_up(in[0], in[1], out[0], [](double weight, double& y) { y = weight; });
}

Tensors Embedding::gradient(const Backward& backward) {
  const EmbeddingGrad op{backward.inputs[1].shape()[0]};
  return {{}, apply_op(op, {backward.inputs[0], backward.gradients[0]})[0]};
}

Types EmbeddingGrad::infer(const Types& in) const {
  require_floating(in.at(1), "the gradient");
  require_type(in[1], {embedded_shape(in[0], in[1].shape[-1]), in[1].dtype}, "the gradient");
  return {{{vocabulary, in[1].shape[-1]}, in[1].dtype}};
}

void EmbeddingGrad::reference(Arrays& in, Arrays& out) {
  for_each_look_up(in[0], out[0], in[1], [](double& dweight, double dy) { dweight += dy; });
}

}  // namespace ops

Tensor embedding(const TensorArg& ids, const Tensor& weight) {
  return apply_op(ops::Embedding{}, {ids, weight})[0];
}

}  // namespace plumb
