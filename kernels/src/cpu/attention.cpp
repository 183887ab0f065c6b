#include "cpu/attention.h"

#include "cpu/attention_tiles.h"

namespace plumb::cpu {

std::optional<Kernel> tiled_attention(const Node& node, ThreadPool& pool,
                                      const std::shared_ptr<const TileMath>& math) {
  if (node.op.is<ops::Attention>()) return tiled::forward(node, pool, math);
  if (node.op.is<ops::AttentionGrad>()) return tiled::backward(node, pool, math);
  return std::nullopt;
}

}  // namespace plumb::cpu
