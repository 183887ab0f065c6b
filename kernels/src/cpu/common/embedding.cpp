#include "plumb/core/ops/embedding.h"

#include "cpu/common/kernels.h"

namespace plumb::cpu::common {
namespace {

Kernel look_up(const Node& node, ThreadPool& pool) {
  const int64_t tokens = node.inputs[0].shape.count();
  const int64_t features = node.inputs[1].shape[1];
  return {"gather rows", 0, [=, &pool](const Operands& at) {
            const auto* ids = at.in<int64_t>(0);
            pool.for_ranges(tokens, grain_for(features), [&](int64_t begin, int64_t end) {
              for (int64_t token = begin; token < end; ++token) {
                std::copy_n(at.in(1) + ids[token] * features, features, at.out() + token * features);
              }
            });
          }};
}

/// Each task owns a range of the vocabulary and adds its tokens in order, which needs no atomics.
Kernel accumulate(const Node& node, ThreadPool& pool) {
  const int64_t tokens = node.inputs[0].shape.count();
  const int64_t vocabulary = node.outputs[0].shape[0];
  const int64_t features = node.outputs[0].shape[1];
  return {"scatter rows", 0, [=, &pool](const Operands& at) {
            const auto* ids = at.in<int64_t>(0);
            pool.for_ranges(vocabulary, grain_for(features), [&](int64_t begin, int64_t end) {
              std::fill(at.out() + begin * features, at.out() + end * features, 0.0F);
              for (int64_t token = 0; token < tokens; ++token) {
                if (ids[token] < begin || ids[token] >= end) continue;
                const float* dy = at.in(1) + token * features;
                float* row = at.out() + ids[token] * features;
                for (int64_t i = 0; i < features; ++i) row[i] += dy[i];
              }
            });
          }};
}

}  // namespace

std::optional<Kernel> embedding_kernel(const Node& node, ThreadPool& pool) {
  if (node.op.as<ops::Embedding>()) return look_up(node, pool);
  if (node.op.as<ops::EmbeddingGrad>()) return accumulate(node, pool);
  return std::nullopt;
}

}  // namespace plumb::cpu::common
