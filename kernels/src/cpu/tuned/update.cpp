#include "plumb/core/ops/update.h"

#include <cmath>
#include <numeric>

#include "cpu/tuned/kernels.h"
#include "fused_ops.h"

namespace plumb::cpu::tuned {
namespace {

using ops::Update;

/// Many tensors seen as one flat run, laid out like an optimiser's slot, so that one parallel pass covers
/// them all.
class FlatRun {
 public:
  FlatRun(const Node& node, size_t first_input, size_t step) {
    for (size_t input = first_input; input < node.inputs.size(); input += step) {
      tensors_.push_back({input, size_, node.inputs[input].shape.count()});
      size_ += Update::slot_size(node.inputs[input].shape);
    }
  }

  int64_t size() const { return size_; }
  std::vector<int64_t> starts() const {
    std::vector<int64_t> all(tensors_.size());
    std::ranges::transform(tensors_, all.begin(), &Entry::start);
    return all;
  }

  /// Calls visit(input, offset in it, count) for each tensor's share of a range.
  template <class Visit>
  void for_each_share(Range range, const Visit& visit) const {
    for (auto tensor = std::ranges::upper_bound(tensors_, range.begin, {}, &Entry::start) - 1;
         tensor != tensors_.end() && tensor->start < range.end; ++tensor) {
      const int64_t begin = std::max(range.begin, tensor->start);
      const int64_t end = std::min(range.end, tensor->start + tensor->count);
      if (begin < end) visit(tensor->input, begin - tensor->start, end - begin);
    }
  }

 private:
  struct Entry {
    size_t input;
    int64_t start, count;
  };
  std::vector<Entry> tensors_;
  int64_t size_ = 0;
};

/// Calls visit(range, its gradients as floats) over a range of that input, which may be bfloat16.
template <class Visit>
void with_gradients(const Node& node, size_t input, const Context& context, const Operands& operands,
                    Range all, const Visit& visit) {
  if (node.inputs[input].dtype == DType::float32) return visit(all, operands.in(input) + all.begin);
  constexpr int64_t block = 512;
  alignas(64) float widened[block];
  for_blocks(all, block, [&](Range some) {
    context.simd.conversions.widen(operands.in<BFloat16>(input) + some.begin, some.size(), widened);
    visit(some, widened);
  });
}

simd::Average average_of(double keep) { return {static_cast<float>(keep), static_cast<float>(1 - keep)}; }

// Each of these works out one step's scalars and returns what to do with a run of weights.

auto updater(const ops::AdamRule& rule, const simd::Routines& simd, double step, double rate) {
  const auto shrink = static_cast<float>(rule.decoupled ? 1 - rate * rule.weight_decay : 1);
  const auto corrected_rate = static_cast<float>(rate / (1 - std::pow(rule.beta1, step)));
  const auto correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, step)));
  return [=, &simd](simd::WeightRun run) {
    if (rule.decoupled) run.decay = 0;
    simd.adam(run, average_of(rule.beta1), average_of(rule.beta2), shrink, corrected_rate, correction,
              static_cast<float>(rule.eps));
  };
}

auto updater(const ops::SgdRule& rule, const simd::Routines& simd, double step, double rate) {
  const auto momentum = static_cast<float>(rule.momentum);
  const auto velocity =
      step == 1 ? simd::Average{0, 1} : simd::Average{momentum, static_cast<float>(1 - rule.dampening)};
  return [=, &simd](const simd::WeightRun& run) {
    simd.sgd(run, velocity, rule.nesterov ? momentum : 0, static_cast<float>(rate));
  };
}

auto updater(const ops::RmsPropRule& rule, const simd::Routines& simd, double /*step*/, double rate) {
  return [=, &simd](const simd::WeightRun& run) {
    simd.rmsprop(run, average_of(rule.alpha), static_cast<float>(rule.momentum), static_cast<float>(rate),
                 static_cast<float>(rule.eps));
  };
}

template <class Rule>
Kernel update(const Node& node, const Rule& rule, const Context& context) {
  const FlatRun flat(node, Update::first_weight, 2);
  const auto* of_some = node.op.as<ops::UpdateOfSome>();
  const std::vector<int64_t> starts = of_some != nullptr ? of_some->starts : flat.starts();
  return {"one-pass update", 0, [=](const Operands& operands) {
            if (const int32_t* skip = operands.in<int32_t>(Update::skip); skip != nullptr && *skip != 0)
              return;
            const auto apply =
                updater(rule, context.simd, static_cast<double>(*operands.in<int64_t>(Update::steps)),
                        *operands.in(Update::rate));
            const float* scale = operands.in(Update::scale);
            context.pool.for_ranges(flat.size(), grain_for(1), [&](int64_t begin, int64_t end) {
              flat.for_each_share({begin, end}, [&](size_t input, int64_t offset, int64_t count) {
                const int64_t start = starts[(input - Update::first_weight) / 2];
                with_gradients(
                    node, input + 1, context, operands, {offset, offset + count},
                    [&](Range some, const float* gradients) {
                      const auto slot = [&](size_t index) {
                        float* const values = operands.in(Update::first_slot + index);
                        return values != nullptr ? values + start + some.begin : nullptr;
                      };
                      apply({some.size(), operands.in(input) + some.begin, gradients, slot(0), slot(1),
                             slot(2), scale != nullptr ? *scale : 1, static_cast<float>(rule.weight_decay)});
                    });
              });
            });
          }};
}

Kernel gradient_norm(const Node& node, const Context& context) {
  // Short enough to be summed in float.
  static constexpr int64_t piece = 4096;
  const FlatRun flat(node, 0, 1);
  const int64_t pieces = ceil_div(flat.size(), piece);
  Workspace workspace;
  const Scratch<double> sums = workspace.add<double>(pieces);
  return workspace.kernel("gradient norm", [=](const Operands& operands) {
    double* const squares = sums.at(operands);
    context.pool.for_ranges(pieces, grain_for(piece), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        squares[index] = 0;
        flat.for_each_share(
            {index * piece, (index + 1) * piece}, [&](size_t input, int64_t offset, int64_t count) {
              squares[index] += context.simd.sum_of_squares(operands.in(input) + offset, count);
            });
      }
    });
    *operands.out() = static_cast<float>(std::sqrt(std::accumulate(squares, squares + pieces, 0.0)));
  });
}

}  // namespace

std::vector<Kernel> update_kernels(const Node& node, const Context& context) {
  const auto* of_some = node.op.as<ops::UpdateOfSome>();
  if (const Update* op = of_some != nullptr ? &of_some->update : node.op.as<Update>()) {
    return {std::visit([&](const auto& rule) { return update(node, rule, context); }, op->rule)};
  }
  if (node.op.is<ops::GradientNorm>()) return {gradient_norm(node, context)};
  return {};
}

}  // namespace plumb::cpu::tuned
