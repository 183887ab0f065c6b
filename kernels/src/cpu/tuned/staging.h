#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// Lets loops that take only floats work on a piece of an activation. Floats are used where they lie.
/// bfloat16 goes through a buffer, of which there is one for each thread or each task, whichever are fewer.
class Staging {
 public:
  Staging(const Context& context, Workspace& workspace, const Value& activation, int64_t most_values,
          int64_t tasks = INT64_MAX)
      : context_(context),
        is_buffered_(activation.dtype == DType::bfloat16),
        buffers_(workspace.add_per_thread(is_buffered_ ? most_values : 0, context.threads(), tasks)) {}

  bool is_buffered() const { return is_buffered_; }

  const float* read(const Operands& operands, int thread, int input, Range values) const {
    if (!is_buffered_) return operands.in(input) + values.begin;
    context_.simd.conversions.widen(operands.in<BFloat16>(input) + values.begin, values.size(),
                                    buffers_.at(operands, thread));
    return buffers_.at(operands, thread);
  }

  /// Where to make output 0 from place `first` on.
  float* place(const Operands& operands, int thread, int64_t first) const {
    return is_buffered_ ? buffers_.at(operands, thread) : operands.out() + first;
  }

  /// Stores what was made there.
  void store(const Operands& operands, int thread, Range values) const {
    if (!is_buffered_) return;
    context_.simd.conversions.narrow(buffers_.at(operands, thread), values.size(),
                                     operands.out<BFloat16>() + values.begin);
  }

  /// The same with the node's epilogue.
  void finish(const Node& node, const Operands& operands, int thread, Range values) const {
    if (node.epilogue.empty()) return store(operands, thread, values);
    if (!is_buffered_) return apply_epilogue(node, context_, operands, values);
    context_.simd.bfloats.apply_epilogue(buffers_.at(operands, thread), values.size(),
                                         operands.out<BFloat16>() + values.begin,
                                         shifted(epilogue_of<BFloat16>(node, operands), values.begin));
  }

 private:
  Context context_;
  bool is_buffered_;
  Scratch<float> buffers_;
};

}  // namespace plumb::cpu::tuned
