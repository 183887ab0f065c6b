#include "plumb/core/ops/update.h"

#include "cpu/library/arrays.h"
#include "cpu/library/kernels.h"
#include "workspace.h"

namespace plumb::cpu::library {
namespace {

using ops::Update;

/// Where an UpdatePiece lies.
struct Chunk {
  static constexpr int64_t max_length = UpdatePiece::max_length;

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

Kernel gradient_norm(const Node& node, const Context& context) {
  const std::vector<Chunk> chunks = chunks_of(node, 0, 1);
  const auto count = std::ssize(chunks);
  Workspace workspace;
  const auto squares = workspace.add<double>(count);
  return workspace.kernel("eigen", [=](const Operands& at) {
    context.pool.for_ranges(count, grain_for(Chunk::max_length), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        squares.at(at)[i] =
            context.eigen.sum_of_squares(at.in(chunks[i].input) + chunks[i].begin, chunks[i].length);
      }
    });
    *at.out() = static_cast<float>(std::sqrt(Values<double>(squares.at(at), count).sum()));
  });
}

auto routine_of(const ops::AdamRule& /*rule*/, const EigenRoutines& eigen) { return eigen.adam; }
auto routine_of(const ops::SgdRule& /*rule*/, const EigenRoutines& eigen) { return eigen.sgd; }
auto routine_of(const ops::RmsPropRule& /*rule*/, const EigenRoutines& eigen) { return eigen.rms_prop; }

UpdatePiece piece_of(const Chunk& chunk, const Operands& at) {
  const auto slot = [&](int index) {
    float* const all = at.in(Update::first_slot + index);
    return all ? all + chunk.slot_begin : nullptr;
  };
  return {.weight = at.in(chunk.input) + chunk.begin,
          .gradient = at.in(chunk.input + 1) + chunk.begin,
          .slots = {slot(0), slot(1), slot(2)},
          .length = chunk.length};
}

template <class Rule>
Kernel update(const Node& node, const Rule& rule, const Context& context) {
  return {"eigen", 0, [=, chunks = chunks_of(node, Update::first_weight, 2)](const Operands& at) {
            if (const int32_t* skip = at.in<int32_t>(Update::skip); skip != nullptr && *skip != 0) return;
            const UpdateStep step{.steps = *at.in<int64_t>(Update::steps),
                                  .rate = *at.in(Update::rate),
                                  .scale = at.in(Update::scale) ? *at.in(Update::scale) : 1};
            context.pool.for_ranges(std::ssize(chunks), grain_for(Chunk::max_length),
                                    [&](int64_t begin, int64_t end) {
                                      for (const Chunk& chunk : std::span(chunks).subspan(begin, end - begin))
                                        routine_of(rule, context.eigen)(rule, step, piece_of(chunk, at));
                                    });
          }};
}

}  // namespace

std::optional<Kernel> update_kernel(const Node& node, const Context& context) {
  if (node.op.is<ops::GradientNorm>()) return gradient_norm(node, context);
  if (const auto* op = node.op.as<Update>()) {
    return std::visit([&](const auto& rule) { return update(node, rule, context); }, op->rule);
  }
  return std::nullopt;
}

}  // namespace plumb::cpu::library
