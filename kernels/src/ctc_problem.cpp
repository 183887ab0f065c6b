#include "ctc_problem.h"

#include "plumb/core/device.h"
#include "plumb/core/ops/ctc.h"

namespace plumb {

CtcProblem CtcProblem::of(const Node& node) {
  const auto& op = *node.op.as<ops::Ctc>();
  const Shape& scores = node.inputs[ops::Ctc::log_probs].shape;
  return {.rows = scores[0],
          .time = scores[1],
          .classes = scores[2],
          .most_labels = node.inputs[ops::Ctc::targets].shape[1],
          .blank = op.blank,
          .zero_infinity = op.zero_infinity,
          .needs_gradient = !node.outputs[1].unread};
}

CtcProblem CtcProblem::with(const Operands& at) const {
  CtcProblem problem = *this;
  problem.log_probs = at.in(ops::Ctc::log_probs);
  problem.targets = at.in<int64_t>(ops::Ctc::targets);
  problem.input_lengths = at.in<int64_t>(ops::Ctc::input_lengths);
  problem.target_lengths = at.in<int64_t>(ops::Ctc::target_lengths);
  problem.losses = at.out(0);
  problem.gradient = at.out(1);
  return problem;
}

}  // namespace plumb
