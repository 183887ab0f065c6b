#pragma once

#include "cuda/code/walk.h"

namespace plumb::cuda {

/// Visits the indices of `shape` by rising `order` strides, in an array that has `strides`. Axes that
/// continue one another are joined, so that a dense walk divides by nothing.
Walk walk_of(const Shape& shape, const Shape::Index& order, const Shape::Index& strides);

/// Whether every `width` positions, from a multiple of `width`, lead to as many neighbours, also aligned.
bool moves_in_packs(const Walk& walk, int64_t width);

}  // namespace plumb::cuda
