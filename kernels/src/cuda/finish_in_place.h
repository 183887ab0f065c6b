#pragma once

#include "cuda/code/finish.h"
#include "cuda/packings.h"

namespace plumb::cuda {

/// What a library's product leaves to a kernel of ours: the bias, if `adds_bias`, and then an epilogue. The
/// bias is input 2, and runs along axis 1, which is the innermost in memory for a matrix and for images.
class FinishInPlace {
 public:
  FinishInPlace(const Node& node, bool adds_bias, const Epilogue& epilogue)
      : y_(node.outputs[0]),
        bias_(adds_bias ? node.inputs[2] : Value{}),
        epilogue_(epilogue),
        packing_(packings_for({y_, bias_, epilogue.addend, epilogue.gate},
                              adds_bias ? y_.shape[1] : y_.shape.count())[0]) {}

  size_t moved_bytes() const {
    if (is_idle()) return 0;
    return y_.bytes() * (2 + (epilogue_.addend.present() ? 1 : 0) + (epilogue_.gate.present() ? 1 : 0));
  }

  void enqueue(const Context& context, const Operands& at) const {
    if (is_idle()) return;
    const auto buffer = [](const Value& value, const void* address) {
      return Buffer{value.present() ? const_cast<void*>(address) : nullptr, value.dtype};
    };
    context.launch_over(
        finish_product, packing_, y_.shape.count(),
        {buffer(y_, at.outputs[0]),
         y_.shape.count(),
         buffer(bias_, bias_.present() ? at.inputs[2] : nullptr),
         Divisor(y_.shape[1]),
         {buffer(epilogue_.addend, at.addend), epilogue_.relu, buffer(epilogue_.gate, at.gate)}});
  }

 private:
  bool is_idle() const { return !bias_.present() && epilogue_.empty(); }

  Value y_, bias_;
  Epilogue epilogue_;
  Packing packing_;
};

}  // namespace plumb::cuda
