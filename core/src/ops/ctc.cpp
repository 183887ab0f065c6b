#include "plumb/core/ctc.h"

#include <algorithm>
#include <cmath>

#include "check.h"
#include "plumb/core/functions.h"
#include "plumb/core/ops/ctc.h"

namespace plumb {
namespace ops {
namespace {

/// Logarithms, by frame and state.
using PathTable = std::vector<std::vector<double>>;

double log_of_sum(double a, double b) {
  if (a == -INFINITY || b == -INFINITY) return a == -INFINITY ? b : a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// The total probability of the paths that reach each state at each frame, before that frame is scored.
/// `scores` are the log-probabilities of the states' classes.
PathTable paths_up_to(const std::vector<int64_t>& states, const PathTable& scores) {
  PathTable paths(scores.size(), std::vector<double>(states.size(), -INFINITY));
  for (size_t t = 0; t < scores.size(); ++t) {
    for (size_t s = 0; s < states.size(); ++s) {
      if (t == 0 && s < 2) paths[t][s] = 0;
      // A path stays, moves on, or skips a blank between two different labels.
      for (size_t back = 0; t > 0 && back <= std::min<size_t>(s, 2); ++back) {
        if (back < 2 || states[s] != states[s - 2])
          paths[t][s] = log_of_sum(paths[t][s], paths[t - 1][s - back] + scores[t - 1][s - back]);
      }
    }
  }
  return paths;
}

PathTable mirrored(PathTable table) {
  std::ranges::reverse(table);
  for (std::vector<double>& frame : table) std::ranges::reverse(frame);
  return table;
}

/// A row's labels, with a blank on both sides of each. Empty if anything in the row is out of range.
std::vector<int64_t> states_of_row(Arrays& in, int64_t n, int64_t blank) {
  const auto is_below = [](double value, int64_t limit) {
    return value >= 0 && value < static_cast<double>(limit);
  };
  const Shape& shape = in[Ctc::log_probs].shape;
  if (!is_below(in[Ctc::input_lengths](n), shape[1] + 1) ||
      !is_below(in[Ctc::target_lengths](n), in[Ctc::targets].shape[1] + 1))
    return {};
  std::vector<int64_t> states{blank};
  for (int64_t i = 0; i < static_cast<int64_t>(in[Ctc::target_lengths](n)); ++i) {
    if (!is_below(in[Ctc::targets](n, i), shape[2])) return {};
    states.insert(states.end(), {static_cast<int64_t>(in[Ctc::targets](n, i)), blank});
  }
  return states;
}

}  // namespace

Types Ctc::infer(const Types& in) const {
  const TensorType& scores = in.at(log_probs);
  require_floating(scores, "log_probs");
  require(scores.shape.rank() == 3, "log_probs must have three axes");
  const int64_t rows = scores.shape[0];
  require(
      in.at(targets).dtype == DType::int64 && in[targets].shape.rank() == 2 && in[targets].shape[0] == rows,
      "the targets must be int64 and padded, with {} rows", rows);
  require_type(in.at(input_lengths), {{rows}, DType::int64}, "input_lengths");
  require_type(in.at(target_lengths), {{rows}, DType::int64}, "target_lengths");
  require(blank >= 0 && blank < scores.shape[2], "the blank must be a class, from 0 to {}",
          scores.shape[2] - 1);
  return {{{rows}, scores.dtype}, scores};
}

void Ctc::reference(Arrays& in, Arrays& out) const {
  const Shape& shape = in[log_probs].shape;
  for (int64_t n = 0; n < shape[0]; ++n) {
    const std::vector<int64_t> states = states_of_row(in, n, blank);
    if (states.empty()) {
      std::fill_n(&out[1](n, 0, 0), shape[1] * shape[2], out[0](n) = NAN);
      continue;
    }
    const auto frames = static_cast<int64_t>(in[input_lengths](n));
    PathTable scores(frames);
    for (int64_t t = 0; t < frames; ++t) {
      for (const int64_t state : states) scores[t].push_back(in[log_probs](n, t, state));
    }
    const PathTable before = paths_up_to(states, scores);
    const PathTable after = mirrored(paths_up_to({states.rbegin(), states.rend()}, mirrored(scores)));

    // A path ends in the last label, or in the blank after it.
    double likelihood = frames == 0 && states.size() == 1 ? 0 : -INFINITY;
    for (int64_t back = 1; frames > 0 && back <= std::min<int64_t>(std::ssize(states), 2); ++back)
      likelihood = log_of_sum(likelihood, before.back().end()[-back] + scores.back().end()[-back]);
    const bool is_impossible = likelihood == -INFINITY;
    if (is_impossible && zero_infinity) continue;

    out[0](n) = -likelihood;
    for (int64_t t = 0; t < frames; ++t) {
      for (int64_t c = 0; c < shape[2]; ++c)
        out[1](n, t, c) = is_impossible ? NAN : std::exp(in[log_probs](n, t, c));
      for (size_t s = 0; s < states.size(); ++s)
        out[1](n, t, states[s]) -= std::exp(before[t][s] + scores[t][s] + after[t][s] - likelihood);
    }
  }
}

Tensors Ctc::gradient(const Backward& backward) {
  require(!backward.gradients[1].defined(), "ctc_loss has no second derivative");
  return {backward.outputs[1] * reshape(backward.gradients[0], {-1, 1, 1})};
}

std::string Ctc::attributes() const {
  return fmt::format("blank {}{}", blank, zero_infinity ? ", zero for infinity" : "");
}

InputRule Ctc::input(int index, const Types& in) {
  if (index == targets) return InputRule::indices(in[log_probs].shape[2], "label", -1);
  if (index == input_lengths) return InputRule::indices(in[log_probs].shape[1] + 1, "input length");
  if (index == target_lengths) return InputRule::indices(in[targets].shape[1] + 1, "target length");
  return {InputRule::float32, -4, 0};
}

}  // namespace ops

Tensor ctc_loss(const TensorArg& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CtcOptions& options) {
  require(log_probs.shape().rank() == 3, "ctc_loss: log_probs must be [T, N, classes], not {}",
          log_probs.type().text());
  Tensor losses = apply_op(ops::Ctc{options.blank, options.zero_infinity},
                           {transpose(log_probs, 0, 1), targets, input_lengths, target_lengths})[0];
  if (options.reduction == Reduction::none) return losses;
  if (options.reduction == Reduction::sum) return sum(losses);
  return mean(losses / where(target_lengths > 0, target_lengths, 1));
}

}  // namespace plumb
