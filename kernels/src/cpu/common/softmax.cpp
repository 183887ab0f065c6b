#include "cpu/common/softmax.h"

#include <cmath>

#include "cpu/common/kernels.h"
#include "cpu/common/line_blocks.h"
#include "plumb/core/ops/softmax.h"
#include "workspace.h"

namespace plumb::cpu::common {
namespace {

enum class SoftmaxForm : uint8_t { shares, logarithms, log_of_total };

/// `powers` has room for the block's values.
template <class Block>
void softmax_block(SoftmaxForm form, const Exponentiate& exponentiate, const Block at, const float* x,
                   float* powers, float* y) {
  // The maximum passes over a NaN, but the total does not.
  std::array<float, most_block_lines> shifts;
  at.fold(
      shifts.data(), -INFINITY, [&](int64_t line, int64_t i) { return x[at(line, i)]; },
      [](float largest, float value) { return largest > value ? largest : value; });
  if (form == SoftmaxForm::log_of_total)
    std::replace_if(
        shifts.begin(), shifts.begin() + at.lines, [](float shift) { return std::isinf(shift); }, 0);

  const Block own = at.packed();
  at.for_each([&](int64_t line, int64_t i) { powers[own(line, i)] = x[at(line, i)] - shifts[line]; });
  exponentiate(powers, at.lines * at.length);
  std::array<double, most_block_lines> totals;
  at.fold(totals.data(), 0.0, [&](int64_t line, int64_t i) { return powers[own(line, i)]; }, std::plus());

  std::array<float, most_block_lines> norms;
  for (int64_t line = 0; line < at.lines; ++line)
    norms[line] = static_cast<float>(form == SoftmaxForm::shares ? 1 / totals[line] : std::log(totals[line]));
  if (form == SoftmaxForm::shares) {
    at.for_each([&](int64_t line, int64_t i) { y[at(line, i)] = powers[own(line, i)] * norms[line]; });
  } else if (form == SoftmaxForm::logarithms) {
    // The shift goes first, or a large one would swallow the logarithm.
    at.for_each(
        [&](int64_t line, int64_t i) { y[at(line, i)] = (x[at(line, i)] - shifts[line]) - norms[line]; });
  } else {
    const Block result = at.with_length(1);
    for (int64_t line = 0; line < at.lines; ++line) y[result(line, 0)] = shifts[line] + norms[line];
  }
}

template <class Block, class Term>
std::array<float, most_block_lines> line_totals(const Block& at, const Term& term) {
  std::array<double, most_block_lines> totals;
  at.fold(totals.data(), 0.0, term, std::plus());
  std::array<float, most_block_lines> rounded;
  std::copy_n(totals.begin(), at.lines, rounded.begin());
  return rounded;
}

template <class Block>
void softmax_block_gradient(const Block at, const float* dy, const float* y, float* dx) {
  const auto totals =
      line_totals(at, [&](int64_t line, int64_t i) { return dy[at(line, i)] * y[at(line, i)]; });
  at.for_each(
      [&](int64_t line, int64_t i) { dx[at(line, i)] = y[at(line, i)] * (dy[at(line, i)] - totals[line]); });
}

template <class Block>
void log_softmax_block_gradient(const Exponentiate& exponentiate, const Block at, const float* dy,
                                const float* y, float* powers, float* dx) {
  const Block own = at.packed();
  at.for_each([&](int64_t line, int64_t i) { powers[own(line, i)] = y[at(line, i)]; });
  exponentiate(powers, at.lines * at.length);
  const auto totals = line_totals(at, [&](int64_t line, int64_t i) { return dy[at(line, i)]; });
  at.for_each([&](int64_t line, int64_t i) {
    dx[at(line, i)] = dy[at(line, i)] - powers[own(line, i)] * totals[line];
  });
}

/// body(operands, block, room for its values)
template <class Body>
Kernel softmax_by_blocks(const Node& node, int axis, ThreadPool& pool, const Body& body) {
  const LineBlocks blocks(Lines::of(node, axis), node.inputs[0].shape[axis]);
  Workspace workspace;
  const Scratch<float> room = workspace.add_per_thread(blocks.values(), pool.size());
  return workspace.kernel("blocks of lines", [=, &pool](const Operands& at) {
    blocks.run(pool, [&](const auto& block, int thread) { body(at, block, room.at(at, thread)); });
  });
}

}  // namespace

std::optional<Kernel> softmax_kernel_with(const Exponentiate& exponentiate, const Node& node,
                                          ThreadPool& pool) {
  const auto forward = [&](int axis, SoftmaxForm form) {
    return softmax_by_blocks(node, axis, pool, [=](const Operands& at, const auto& block, float* room) {
      softmax_block(form, exponentiate, block, at.in(0), room, at.out());
    });
  };
  if (const auto* op = node.op.as<ops::Softmax>()) return forward(op->axis, SoftmaxForm::shares);
  if (const auto* op = node.op.as<ops::LogSoftmax>()) return forward(op->axis, SoftmaxForm::logarithms);
  if (const auto* op = node.op.as<ops::LogSumExp>()) return forward(op->axis, SoftmaxForm::log_of_total);
  const auto* op = node.op.as<ops::SoftmaxGrad>();
  if (op == nullptr) return std::nullopt;
  const bool logarithm = op->logarithm;
  return softmax_by_blocks(node, op->axis, pool, [=](const Operands& at, const auto& block, float* room) {
    if (logarithm) {
      log_softmax_block_gradient(exponentiate, block, at.in(0), at.in(1), room, at.out());
    } else {
      softmax_block_gradient(block, at.in(0), at.in(1), at.out());
    }
  });
}

std::optional<Kernel> softmax_kernel(const Node& node, ThreadPool& pool) {
  const auto one_by_one = [](float* values, int64_t count) {
    for (int64_t i = 0; i < count; ++i) values[i] = std::exp(values[i]);
  };
  return softmax_kernel_with(one_by_one, node, pool);
}

}  // namespace plumb::cpu::common
