#pragma once

#include "cpu/tuned/context.h"

namespace plumb::cpu::tuned {

/// Lets loops that take only floats work on a piece of an activation of type T. Floats are used where they
/// lie. bfloat16 goes through a buffer, of which there is one for each thread or each task, whichever are
/// fewer.
template <class T>
class Staging {
 public:
  static constexpr bool is_buffered = !std::is_same_v<T, float>;

  Staging(const Context& context, Workspace& workspace, int64_t most_values, int64_t tasks = INT64_MAX)
      : context_(context),
        by_tasks_(tasks < context.threads()),
        buffers_(
            workspace.add_per_thread(is_buffered ? most_values : 0, by_tasks_ ? tasks : context.threads())) {}

  /// The buffer to pass to the others. Where no count of tasks was given, it is the thread.
  int slot(int64_t task, int thread) const { return by_tasks_ ? static_cast<int>(task) : thread; }

  const float* read(const Operands& operands, int slot, int input, Range values) const {
    if constexpr (is_buffered) {
      context_.simd.conversions.widen(operands.in<T>(input) + values.begin, values.size(),
                                      buffers_.at(operands, slot));
      return buffers_.at(operands, slot);
    }
    return operands.in(input) + values.begin;
  }

  /// Where to make output 0 from place `first` on.
  float* place(const Operands& operands, int slot, int64_t first) const {
    return is_buffered ? buffers_.at(operands, slot) : operands.out() + first;
  }

  /// Stores what was made there, with the node's epilogue.
  void finish(const Node& node, const Operands& operands, int slot, Range values) const {
    if (!is_buffered && node.epilogue.empty()) return;
    context_.simd_for<T>().apply_epilogue(place(operands, slot, values.begin), values.size(),
                                          operands.out<T>() + values.begin,
                                          shifted(epilogue_of<T>(node, operands), values.begin));
  }

 private:
  Context context_;
  bool by_tasks_;
  Scratch<float> buffers_;
};

}  // namespace plumb::cpu::tuned
