#pragma once

#include "cuda/code/operands.h"
#include "cuda/code/walk.h"

// The kernels of ops/indexing.h. Their Buffers have any element type. A place outside the axis reads NaN, or
// 0 if the type has none, and is not written.

namespace plumb::cuda {

/// With no `places`, it copies the values that `across` leads to.
struct PickArguments {
  Buffer x, y;
  const int64_t* places;
  /// From a position in `y`: to its line's first value in `x`, and to its place.
  Walk across, to_place;
  /// Of the axis of `x`.
  int64_t size, stride;
  /// Of `y`.
  int64_t count;
};
extern const Entry<PickArguments> pick_values;

/// A block takes one part of one slice at a time.
struct SliceCopyArguments {
  static constexpr int64_t part_values = 2048;

  Buffer state, source;
  const int64_t* places;
  /// From a position in a slice.
  Walk in_state, in_source;
  /// Along the axis.
  int64_t size, count, state_stride, place_stride, source_stride;
  int64_t slice_values;
  Divisor parts;
};
extern const Entry<SliceCopyArguments> copy_slices;

/// The operands are [outer, `size` or `terms`, inner].
///
/// With few terms, each result looks through them all. Otherwise they are added by atomics, but as integers,
/// so that the order cannot show: a first pass finds each result's largest term, which sets its fixed point.
struct ScatterArguments {
  Buffer x, source, y;
  const int64_t* places;
  /// Whether all the lines have the same places.
  bool is_list;
  Divisor size, terms, inner;
  int64_t lines;
  /// Zeros at first, one for each result: the bits of its largest magnitude, and its sum.
  uint32_t* peaks;
  unsigned long long* totals;
  /// The bits that a largest term may fill, with no sum overflowing.
  int term_bits;
};
extern const Entry<ScatterArguments> scatter_by_search;
extern const Entry<ScatterArguments> find_scatter_peaks;
extern const Entry<ScatterArguments> add_scatter_terms;
extern const Entry<ScatterArguments> store_scatter_totals;

}  // namespace plumb::cuda
