#pragma once

#include "cuda/context.h"

namespace plumb::cuda {

/// The ways to stream through some tensors, the likely fastest first: by 16 bytes if they have one type, and
/// with their types read at run time. fits(width) says whether the kernel's shapes allow packs of that width.
std::vector<Packing> packings_for(const std::vector<Value>& streamed, const std::function<bool(int)>& fits);
/// The same where a pack must divide `run` values.
std::vector<Packing> packings_for(const std::vector<Value>& streamed, int64_t run);

/// So many leading inputs of a node, and its first output, whose type the operands of its epilogue have.
std::vector<Value> streamed_by(const Node& node, size_t inputs);

/// make(packing) for each, named apart.
std::vector<Kernel> in_each(const std::vector<Packing>& packings, const std::function<Kernel(Packing)>& make);

/// Whether each row is whole, aligned packs of 16 bytes.
bool has_packed_rows(const Value& matrices);

/// What a kernel moves that touches each operand of the node once.
size_t operand_bytes(const Node& node);

}  // namespace plumb::cuda
