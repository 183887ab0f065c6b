#include "plumb/core/ops/update.h"

#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"
#include "workspace.h"

namespace plumb::cpu::library {
namespace {

using ops::Update;

/// A piece of one tensor, small enough to stay in the first-level cache through a rule's several passes.
struct Chunk {
  static constexpr int64_t max_length = 1024;

  size_t input;
  int64_t begin, length, slot_begin;
};

/// Cuts up every `step`-th input from `first` on.
std::vector<Chunk> chunks_of(const Node& node, size_t first, size_t step) {
  std::vector<Chunk> chunks;
  int64_t slot_offset = 0;
  for (size_t input = first; input < node.inputs.size(); input += step) {
    const Shape& shape = node.inputs[input].shape;
    for (int64_t begin = 0; begin < shape.count(); begin += Chunk::max_length) {
      chunks.push_back(
          {input, begin, std::min(Chunk::max_length, shape.count() - begin), slot_offset + begin});
    }
    slot_offset += Update::slot_size(shape);
  }
  return chunks;
}

Kernel gradient_norm(const Node& node, ThreadPool& pool) {
  const std::vector<Chunk> chunks = chunks_of(node, 0, 1);
  const auto count = std::ssize(chunks);
  Workspace workspace;
  const auto squares = workspace.add<double>(count);
  return {"eigen", workspace.bytes(), [=, &pool](const Operands& at) {
            pool.for_ranges(count, grain_for(Chunk::max_length), [&](int64_t begin, int64_t end) {
              for (int64_t i = begin; i < end; ++i) {
                squares.at(at)[i] =
                    Floats(at.in(chunks[i].input) + chunks[i].begin, chunks[i].length).square().sum();
              }
            });
            *at.out() = static_cast<float>(std::sqrt(Values<double>(squares.at(at), count).sum()));
          }};
}

/// What a rule works on. `gradient` is a scaled copy, which it may change.
struct Share {
  Floats slot(int index) const { return {at.in(Update::first_slot + index) + slot_begin, weight.size()}; }
  void decay(double rate) {
    if (rate != 0) gradient += static_cast<float>(rate) * weight;
  }

  const Operands& at;
  int64_t slot_begin;
  Floats weight, gradient;
};

void blend(Floats average, double keep, const auto& value) {
  average = static_cast<float>(keep) * average + static_cast<float>(1 - keep) * value;
}

// Each of these returns the function that applies its rule at this step.

auto stepper(const ops::AdamRule& rule, int64_t steps, double rate) {
  const auto step_size = static_cast<float>(rate / (1 - std::pow(rule.beta1, steps)));
  const auto correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, steps)));
  return [=](Share share) {
    if (rule.decoupled) {
      share.weight *= static_cast<float>(1 - rate * rule.weight_decay);
    } else {
      share.decay(rule.weight_decay);
    }
    blend(share.slot(0), rule.beta1, share.gradient);
    blend(share.slot(1), rule.beta2, share.gradient.square());
    if (rule.amsgrad) {
      share.slot(2) = share.slot(2).binaryExpr(share.slot(1), [](float a, float b) { return a > b ? a : b; });
    }
    share.gradient = exact_sqrt(share.slot(rule.amsgrad ? 2 : 1));
    share.weight -= step_size * share.slot(0) / (share.gradient * correction + static_cast<float>(rule.eps));
  };
}

auto stepper(const ops::SgdRule& rule, int64_t steps, double rate) {
  return [=](Share share) {
    share.decay(rule.weight_decay);
    if (rule.momentum != 0) {
      const auto momentum = static_cast<float>(rule.momentum);
      Floats buffer = share.slot(0);
      if (steps == 1) {
        buffer = share.gradient;
      } else {
        buffer = momentum * buffer + static_cast<float>(1 - rule.dampening) * share.gradient;
      }
      if (rule.nesterov) {
        share.gradient += momentum * buffer;
      } else {
        share.gradient = buffer;
      }
    }
    share.weight -= static_cast<float>(rate) * share.gradient;
  };
}

auto stepper(const ops::RmsPropRule& rule, int64_t /*steps*/, double rate) {
  return [=](Share share) {
    share.decay(rule.weight_decay);
    blend(share.slot(0), rule.alpha, share.gradient.square());
    if (rule.centered) {
      blend(share.slot(2), rule.alpha, share.gradient);
      share.gradient /= exact_sqrt(share.slot(0) - share.slot(2).square()) + static_cast<float>(rule.eps);
    } else {
      share.gradient /= exact_sqrt(share.slot(0)) + static_cast<float>(rule.eps);
    }
    if (rule.momentum != 0) {
      share.slot(1) = static_cast<float>(rule.momentum) * share.slot(1) + share.gradient;
      share.gradient = share.slot(1);
    }
    share.weight -= static_cast<float>(rate) * share.gradient;
  };
}

template <class Rule>
Kernel update(const Node& node, const Rule& rule, ThreadPool& pool) {
  return {"eigen", 0, [rule, chunks = chunks_of(node, Update::first_weight, 2), &pool](const Operands& at) {
            if (const int32_t* skip = at.in<int32_t>(Update::skip); skip != nullptr && *skip != 0) return;
            const auto step = stepper(rule, *at.in<int64_t>(Update::steps), *at.in(Update::rate));
            const float scale = at.in(Update::scale) ? *at.in(Update::scale) : 1;
            pool.for_ranges(
                std::ssize(chunks), grain_for(Chunk::max_length), [&](int64_t begin, int64_t end) {
                  alignas(64) std::array<float, Chunk::max_length> copy;
                  for (const Chunk& chunk : std::span(chunks).subspan(begin, end - begin)) {
                    Floats gradient(copy.data(), chunk.length);
                    gradient = scale * Floats(at.in(chunk.input + 1) + chunk.begin, chunk.length);
                    step({at, chunk.slot_begin, {at.in(chunk.input) + chunk.begin, chunk.length}, gradient});
                  }
                });
          }};
}

}  // namespace

std::optional<Kernel> update_kernel(const Node& node, ThreadPool& pool) {
  if (node.op.is<ops::GradientNorm>()) return gradient_norm(node, pool);
  if (const auto* op = node.op.as<Update>()) {
    return std::visit([&](const auto& rule) { return update(node, rule, pool); }, op->rule);
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::library
