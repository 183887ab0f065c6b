#pragma once

#include "plumb/core/graph.h"
#include "shape_rows.h"

namespace plumb::race {

/// The nodes of a shape's op and, but for GEMM, of its gradients, among the casts and sums that join them.
/// None for a plain recurrent cell, which Plumb lacks. Throws InputError, naming the row's source.
std::vector<Node> nodes_of(const ShapeRow& row, Precision precision);

}  // namespace plumb::race
