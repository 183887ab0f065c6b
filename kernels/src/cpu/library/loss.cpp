#include "plumb/core/ops/loss.h"

#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"
#include "workspace.h"

namespace plumb::cpu::library {
namespace {

/// Returns one row's loss, and writes its gradient times `weight`.
double cross_entropy(const Floats& logits, int64_t label, float weight, Floats gradient) {
  const float largest = logits.maxCoeff();
  gradient = (logits - largest).exp();
  const float total = sum_of_row(gradient);
  gradient *= weight / total;
  gradient[label] -= weight;
  // The logits are subtracted first, or large ones would swallow the logarithm.
  return std::log(total) + (largest - logits[label]);
}

}  // namespace

std::optional<Kernel> loss_kernel(const Node& node, ThreadPool& pool) {
  if (!node.op.as<ops::CrossEntropy>()) return std::nullopt;
  const int64_t rows = node.inputs[0].shape[0];
  const int64_t classes = node.inputs[0].shape[1];
  Workspace workspace;
  const auto losses = workspace.add<double>(rows);
  return Kernel{"eigen", workspace.bytes(), [=, &pool](const Operands& at) {
                  const Rows logits{at.in(0), classes};
                  const Rows gradient{at.out(1), classes};
                  const float weight = 1 / static_cast<float>(rows);
                  pool.for_ranges(rows, grain_for(classes), [&](int64_t begin, int64_t end) {
                    for (int64_t row = begin; row < end; ++row) {
                      losses.at(at)[row] =
                          cross_entropy(logits[row], at.in<int64_t>(1)[row], weight, gradient[row]);
                    }
                  });
                  *at.out() = static_cast<float>(Values<double>(losses.at(at), rows).mean());
                }};
}

}  // namespace plumb::cpu::library
