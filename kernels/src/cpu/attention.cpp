#include "cpu/attention.h"

#include "cpu/attention_tiles.h"
#include "plumb/core/half.h"

namespace plumb::cpu {

void TileMath::load(const StoredRows& from, int64_t rows, const StridedMatrix& to) const {
  if (from.dtype == DType::float32)
    return tiled::move_matrix({from.at<float>(), from.row, from.column}, rows, from.width, to);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < from.width; ++j) to[i][j] = from.at<BFloat16>(i)[j * from.column];
  }
}

void TileMath::store(const StridedMatrix& from, int64_t rows, const StoredRows& to, bool add) const {
  tiled::move_matrix(from, rows, to.width, {to.at<float>(), to.row, 1}, 1, add);
}

std::optional<Kernel> tiled_attention(const Node& node, ThreadPool& pool,
                                      const std::shared_ptr<const TileMath>& math) {
  if (node.op.is<ops::Attention>()) return tiled::forward(node, pool, math);
  if (node.op.is<ops::AttentionGrad>()) return tiled::backward(node, pool, math);
  return std::nullopt;
}

NarrowOperands narrow_operands_of_attention(const Node& node) {
  using ops::Attention;
  using ops::AttentionGrad;
  NarrowOperands narrow{{Attention::query, Attention::key, Attention::value}, {0}};
  const auto* gradient = node.op.as<AttentionGrad>();
  if (gradient == nullptr) return narrow;
  narrow.inputs.insert(narrow.inputs.end(), {AttentionGrad::y, AttentionGrad::dy});
  if (gradient->of_bias) return {narrow.inputs, {}};
  // Otherwise several heads or blocks add to the gradients of the keys and values, and each would round them.
  const AttentionProblem problem = AttentionProblem::of(node);
  if (problem.key.group == 1 && tiled::backward_block(problem) == problem.queries) narrow.outputs = {0, 1, 2};
  return narrow;
}

}  // namespace plumb::cpu
