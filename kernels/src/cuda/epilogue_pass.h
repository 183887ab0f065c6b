#pragma once

#include "cuda/code/epilogue.h"
#include "cuda/packings.h"

namespace plumb::cuda {

/// What a library's product leaves to a kernel of ours: the bias, if `adds_bias`, and then an epilogue. The
/// bias is input 2, and runs along axis 1, which is the innermost in memory for a matrix and for images.
class EpiloguePass {
 public:
  EpiloguePass(const Node& node, bool adds_bias, const FixedEpilogue& epilogue)
      : y_(node.outputs[0]),
        bias_(adds_bias ? node.inputs[2] : Value{}),
        epilogue_(epilogue),
        packing_(packings_for({y_, bias_}, adds_bias ? y_.shape[1] : y_.shape.count())[0]) {}

  size_t moved_bytes() const {
    if (is_idle()) return 0;
    return y_.bytes() * (2 + epilogue_.operand_count());
  }

  void enqueue(const Context& context, const Operands& at) const {
    if (is_idle()) return;
    context.launch_over(apply_epilogue, packing_, y_.shape.count(),
                        {{at.outputs[0], y_.dtype},
                         y_.shape.count(),
                         {bias_.present() ? at.inputs[2] : nullptr, bias_.dtype},
                         Divisor(y_.shape[1]),
                         epilogue_of(epilogue_, y_.dtype, at)});
  }

 private:
  bool is_idle() const { return !bias_.present() && !epilogue_.relu && epilogue_.operand_count() == 0; }

  Value y_, bias_;
  FixedEpilogue epilogue_;
  Packing packing_;
};

}  // namespace plumb::cuda
