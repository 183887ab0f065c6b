#include "cpu/cross_entropy.h"

#include <cmath>
#include <numeric>

#include "plumb/core/half.h"
#include "plumb/core/ops/loss.h"
#include "workspace.h"

namespace plumb::cpu {
namespace {

/// A block of rows stays in the cache from its logits to its gradient. Blocks follow from the shape alone, so
/// the loss does not depend on the threads.
class ClassLosses {
 public:
  ClassLosses(const Node& node, const SoftmaxLoops& loops, const Conversions& conversions, int threads,
              Workspace& workspace)
      : op_(*node.op.as<ops::CrossEntropy>()),
        loops_(loops),
        conversions_(conversions),
        rows_(node.inputs[1].shape.count()),
        classes_(node.inputs[0].shape[-1]),
        block_rows_(std::min(ceil_div(2048, classes_), most_block_rows)),
        blocks_(ceil_div(rows_, block_rows_)),
        smoothing_per_class_(op_.label_smoothing / static_cast<double>(classes_)),
        has_gradient_(!node.outputs[1].unread),
        is_narrow_(node.inputs[0].dtype == DType::bfloat16),
        block_losses_(workspace.add<double>(blocks_)),
        widened_(workspace.add_per_thread(is_narrow_ ? block_rows_ * classes_ : 0, threads, blocks_)) {}

  void operator()(ThreadPool& pool, const Operands& at) const {
    Weights weights{at.in(2), static_cast<double>(classes_)};
    if (weights.given != nullptr) weights.of_classes = std::accumulate(at.in(2), at.in(2) + classes_, 0.0);
    weights.of_labels = weigh(std::span(at.in<int64_t>(1), rows_), weights);
    double* const losses = block_losses_.at(at);
    pool.for_ranges(blocks_, 1, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t block = begin; block < end; ++block)
        losses[block] = score(at, weights, block * block_rows_, thread);
    });
    const double total = std::accumulate(losses, losses + blocks_, 0.0);
    *at.out(ops::CrossEntropy::total_weight) = static_cast<float>(weights.of_labels);
    *at.out(ops::CrossEntropy::total_loss) = static_cast<float>(total);
    if (op_.reduction != Reduction::none) *at.out() = static_cast<float>(total / divisor(weights));
  }

 private:
  static constexpr int64_t most_block_rows = 256;
  /// Below this, calling the path's loops for a row costs more than it saves.
  static constexpr int64_t short_row = 32;

  struct Weights {
    double of(int64_t label) const { return given != nullptr ? given[label] : 1; }

    const float* given;
    double of_classes;
    double of_labels = 0;
  };

  bool is_class(int64_t label) const { return label >= 0 && label < classes_; }
  double divisor(const Weights& weights) const {
    return op_.reduction == Reduction::mean ? weights.of_labels : 1;
  }

  float largest_in(const float* row) const {
    return classes_ < short_row ? *std::max_element(row, row + classes_) : loops_.largest(row, classes_);
  }
  double sum_of(const float* row) const {
    return classes_ < short_row ? std::accumulate(row, row + classes_, 0.0) : loops_.sum(row, classes_);
  }

  double weigh(std::span<const int64_t> labels, const Weights& weights) const {
    if (weights.given == nullptr)
      return static_cast<double>(rows_ -
                                 (op_.ignore_index ? std::ranges::count(labels, *op_.ignore_index) : 0));
    double total = 0;
    for (const int64_t label : labels) {
      if (label != op_.ignore_index) total += is_class(label) ? weights.of(label) : 1;
    }
    return total;
  }

  /// Returns the sum of the losses of the block from row `first` on.
  [[gnu::flatten]] double score(const Operands& at, const Weights& weights, int64_t first, int thread) const {
    const int64_t rows = std::min(block_rows_, rows_ - first);
    const int64_t* labels = at.in<int64_t>(1) + first;
    float* const gradient = is_narrow_ ? widened_.at(at, thread) : at.out(1) + first * classes_;
    if (is_narrow_) conversions_.widen(at.in<BFloat16>(0) + first * classes_, rows * classes_, gradient);
    const float* logits = is_narrow_ ? gradient : at.in(0) + first * classes_;
    std::array<double, most_block_rows> gaps;
    for (int64_t row = 0; row < rows; ++row)
      gaps[row] = shift(logits + row * classes_, labels[row], weights, gradient + row * classes_);
    // All rows at once, since one row is often shorter than a vector.
    loops_.exponentiate(gradient, rows * classes_);
    double total = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const double loss = finish(gradient + row * classes_, labels[row], weights, gaps[row]);
      if (op_.reduction == Reduction::none) at.out()[first + row] = static_cast<float>(loss);
      total += loss;
    }
    if (is_narrow_ && has_gradient_)
      conversions_.narrow(gradient, rows * classes_, at.out<BFloat16>(1) + first * classes_);
    return total;
  }

  /// Subtracts the largest logit, which would swallow the logarithm. Returns the loss without that logarithm.
  double shift(const float* logits, int64_t label, const Weights& weights, float* shifted) const {
    const float largest = largest_in(logits);
    for (int64_t c = 0; c < classes_; ++c) shifted[c] = logits[c] - largest;
    if (!is_class(label)) return 0;
    const double gap = -(1 - op_.label_smoothing) * weights.of(label) * shifted[label];
    if (op_.label_smoothing == 0) return gap;
    return gap -
           smoothing_per_class_ * (weights.given != nullptr
                                       ? std::inner_product(shifted, shifted + classes_, weights.given, 0.0)
                                       : sum_of(shifted));
  }

  /// Turns a row's exponentials into its gradient, and returns its loss.
  double finish(float* values, int64_t label, const Weights& weights, double gap) const {
    if (label == op_.ignore_index || !is_class(label)) {
      const float loss = label == op_.ignore_index ? 0 : NAN;
      // As in PyTorch, a softmax that is NaN reaches the gradient even so.
      if (has_gradient_) std::fill_n(values, classes_, loss + 0 * static_cast<float>(sum_of(values)));
      return loss;
    }
    // The label's probability less 1 would cancel in float32, so a sum in that type leaves the label out.
    const double own = values[label];
    const bool is_short = classes_ < short_row;
    if (!is_short) values[label] = 0;
    const double others = sum_of(values) - (is_short ? own : 0);
    const double total = own + others;
    const double on_label = (1 - op_.label_smoothing) * weights.of(label);
    const double on_all = smoothing_per_class_ * weights.of_classes;
    if (has_gradient_) {
      const double scale = 1 / (total * divisor(weights));
      const auto slope = static_cast<float>((on_label + on_all) * scale);
      for (int64_t c = 0; c < classes_; ++c) values[c] *= slope;
      values[label] = static_cast<float>((on_all * own - on_label * others) * scale);
      if (op_.label_smoothing > 0) smooth(values, weights);
    }
    return gap + (on_label + on_all) * std::log(total);
  }

  void smooth(float* gradient, const Weights& weights) const {
    const auto share = static_cast<float>(smoothing_per_class_ / divisor(weights));
    const float* given = weights.given;
    for (int64_t c = 0; c < classes_; ++c) gradient[c] -= given != nullptr ? share * given[c] : share;
  }

  ops::CrossEntropy op_;
  SoftmaxLoops loops_;
  Conversions conversions_;
  int64_t rows_, classes_, block_rows_, blocks_;
  double smoothing_per_class_;
  bool has_gradient_, is_narrow_;
  Scratch<double> block_losses_;
  Scratch<float> widened_;
};

}  // namespace

Kernel cross_entropy_kernel(std::string name, const Node& node, ThreadPool& pool, const SoftmaxLoops& loops,
                            const Conversions& conversions) {
  Workspace workspace;
  const ClassLosses losses(node, loops, conversions, pool.size(), workspace);
  Kernel kernel = workspace.kernel(std::move(name), [=, &pool](const Operands& at) { losses(pool, at); });
  kernel.in_place = {{.input = 0, .output = 1}};
  return kernel;
}

}  // namespace plumb::cpu
