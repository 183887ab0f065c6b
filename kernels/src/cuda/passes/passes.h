#pragma once

#include "cuda/context.h"

// The rewrites that only a GPU has kernels for. Each takes a pruned graph and returns one.

namespace plumb::cuda {

/// Target::fuses()
bool fuses_on_gpu(const Node& node);

/// All of those below, with fuse() in its place among them.
Graph rewrite_for_gpu(Graph graph, const Target& target, const Context& context);

/// A library's product cannot do a ReLU or its gradient, so these go to the kernel of ours that reads them:
/// a dropout, a max pool or a batch norm's gradient.
Graph fold_relus(Graph graph);

/// Changes where a value of a mixed precision is rounded, so that it is stored once less.
Graph move_roundings(Graph graph);

/// Makes few groups of the counters, totals, keys and optimiser's scalars, each of which is then one launch.
Graph group_scalars(Graph graph);

/// Has the optimiser write the 16-bit weights of the next step. Nothing may prune the result.
Graph keep_cast_weights(Graph graph);

}  // namespace plumb::cuda
