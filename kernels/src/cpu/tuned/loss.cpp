#include "plumb/core/ops/loss.h"

#include <cmath>
#include <numeric>

#include "cpu/tuned/kernels.h"

namespace plumb::cpu::tuned {

std::vector<Kernel> loss_kernels(const Node& node, const Context& context) {
  if (node.op.as<ops::CrossEntropy>() == nullptr) return {};
  const int64_t rows = node.inputs[0].shape[0];
  const int64_t classes = node.inputs[0].shape[1];
  Workspace workspace;
  const Scratch<double> row_losses = workspace.add<double>(rows);

  const auto score_rows = [=](const Operands& operands, int64_t begin, int64_t end) {
    const int64_t* labels = operands.in<int64_t>(1);
    double* const losses = row_losses.at(operands);
    float* const gradient = operands.out(1);
    for (int64_t row = begin; row < end; ++row) {
      const float* logits = operands.in(0) + row * classes;
      const float largest = *std::max_element(logits, logits + classes);
      for (int64_t c = 0; c < classes; ++c) gradient[row * classes + c] = logits[c] - largest;
      losses[row] = -gradient[row * classes + labels[row]];
    }
    // All rows at once, since one row is often shorter than a vector.
    context.simd.unary(ops::Unary::exp, gradient + begin * classes, (end - begin) * classes,
                       gradient + begin * classes);
    for (int64_t row = begin; row < end; ++row) {
      float* const shares = gradient + row * classes;
      const double total = std::accumulate(shares, shares + classes, 0.0);
      const double scale = 1 / (total * static_cast<double>(rows));
      const double miss = shares[labels[row]] - total;
      losses[row] += std::log(total);
      for (int64_t c = 0; c < classes; ++c) shares[c] *= static_cast<float>(scale);
      shares[labels[row]] = static_cast<float>(miss * scale);
    }
  };
  return {{"softmax cross-entropy", workspace.bytes(), [=](const Operands& operands) {
             context.pool.for_ranges(rows, grain_for(4 * classes),
                                     [&](int64_t begin, int64_t end) { score_rows(operands, begin, end); });
             const double* losses = row_losses.at(operands);
             *operands.out(0) =
                 static_cast<float>(std::accumulate(losses, losses + rows, 0.0) / static_cast<double>(rows));
           }}};
}

}  // namespace plumb::cpu::tuned
