#pragma once

#include "cpu/thread_pool.h"
#include "cpu/tuned/simd/routines.h"
#include "fusion.h"
#include "plumb/core/half.h"
#include "plumb/core/ops/pooling.h"
#include "workspace.h"

namespace plumb::cpu::tuned {

/// What every tuned kernel runs on. All of it belongs to the device.
struct Context {
  ThreadPool& pool;
  const simd::Routines& simd;
  /// If set, the node's factors are bfloat16, and its products may be taken in pairs.
  const simd::PairRoutines* pairs = nullptr;

  /// For products of rows of floats with a matrix [k, n], or for its gradient. Where a side is short, as in a
  /// first convolution, pairing the rows would take longer than multiplying them as they are.
  Context for_matrix(int64_t k, int64_t n) const {
    return {pool, simd, pairs != nullptr && k * n >= pairs->pairing_cost * (k + n) ? pairs : nullptr};
  }

  int threads() const { return pool.size(); }
  template <class T>
  const simd::ActivationRoutines<T>& simd_for() const {
    if constexpr (std::is_same_v<T, float>) {
      return simd;
    } else {
      return simd.bfloats;
    }
  }
};

/// Calls visit.operator()<T>() with BFloat16 or float.
template <class Visit>
auto with_activation_type(DType dtype, const Visit& visit) {
  return dtype == DType::bfloat16 ? visit.template operator()<BFloat16>()
                                  : visit.template operator()<float>();
}
/// A node's activations have the type of its first input.
template <class Visit>
auto with_activation_type(const Node& node, const Visit& visit) {
  return with_activation_type(node.inputs[0].dtype, visit);
}

/// The node's epilogue, for a result that starts at output 0.
template <class T = float>
simd::EpilogueOf<T> epilogue_of(const Node& node, const Operands& operands, const float* bias = nullptr) {
  const FixedEpilogue fixed = *FixedEpilogue::of(node);
  return {.bias = bias,
          .addend = fixed.addend_in<T>(operands),
          .relu = fixed.relu,
          .relu_output = fixed.relu_output_in<T>(operands)};
}

/// The same for a part of the result, which starts `offset` values in, at column `column`.
template <class T>
simd::EpilogueOf<T> shifted(simd::EpilogueOf<T> epilogue, int64_t offset, int64_t column = 0) {
  if (epilogue.bias != nullptr) epilogue.bias += column;
  if (epilogue.addend != nullptr) epilogue.addend += offset;
  if (epilogue.relu_output != nullptr) epilogue.relu_output += offset;
  return epilogue;
}

inline simd::Images images_of(const PoolGeometry& geometry) {
  return {geometry, geometry.batch, geometry.channels, geometry.channels};
}

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

inline Range values_of(Range rows, int64_t columns) { return {rows.begin * columns, rows.end * columns}; }

/// Applies the node's epilogue to a stretch of output 0, for a kernel that cannot do so as it stores.
inline void apply_epilogue(const Node& node, const Context& context, const Operands& operands, Range values) {
  if (node.epilogue.empty()) return;
  float* const start = operands.out() + values.begin;
  context.simd.apply_epilogue(start, values.size(), start,
                              shifted(epilogue_of(node, operands), values.begin));
}

/// Part `index` of [0, count), cut at multiples of `grain` into `parts` that are as even as can be.
inline Range part_of(int64_t count, int64_t parts, int64_t index, int64_t grain = 1) {
  const int64_t grains = ceil_div(count, grain);
  return {std::min(count, grains * index / parts * grain),
          std::min(count, grains * (index + 1) / parts * grain)};
}

/// The block of `size` that starts at `first`, cut short at `end`.
inline Range block_from(int64_t first, int64_t size, int64_t end) {
  return {first, std::min(end, first + size)};
}

template <class Visit>
void for_blocks(Range range, int64_t size, const Visit& visit) {
  for (int64_t first = range.begin; first < range.end; first += size)
    visit(block_from(first, size, range.end));
}

/// The size of the even blocks, multiples of `grain`, that cover `count` without passing `most` by a grain.
inline int64_t even_block(int64_t count, int64_t most, int64_t grain = 1) {
  return count > 0 ? round_up(ceil_div(count, ceil_div(count, most)), grain) : grain;
}

/// An odd number of cache lines, so that rows this far apart do not compete for the same cache sets.
inline int64_t odd_lines(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

}  // namespace plumb::cpu::tuned
