#pragma once

#include "plumb/core/graph.h"

// The arithmetic of strides.

namespace plumb {

/// `value` with its view replaced. It is left with none if it then fills its buffer as a Tensor would.
Value with_view(Value value, const View& view);

/// Whether it takes up all of its buffer, with these strides.
bool fills_buffer(const Value& value, const Shape::Index& strides);

/// Strides that pack `shape` with its axes in the order that `model`'s have in memory. They have one rank.
Shape::Index dense_strides_like(const Shape& shape, const Value& model);

/// Where the result of an op whose layout is `view` lies, given where its input does. Nothing for a reshape
/// that no strides describe; a row-major input always has some.
std::optional<Value> view_through(const Op& op, const Value& input, const Shape& result);

}  // namespace plumb
