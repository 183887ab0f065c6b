#include "cuda/kernels.h"
#include "cuda/recurrent_layer.h"

namespace plumb::cuda {

std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context) {
  const auto* forward = node.op.as<ops::Recurrent>();
  const auto* gradient = node.op.as<ops::RecurrentGrad>();
  if (forward == nullptr && gradient == nullptr) return {};
  const RecurrentLayer layer(forward != nullptr ? ops::Recurrence(*forward) : ops::Recurrence(*gradient),
                             node, context);
  std::vector<Kernel> kernels{forward != nullptr ? stepwise_forward(layer, node)
                                                 : stepwise_gradient(layer, node)};
  // A graph would freeze the lengths, which cuDNN reads on the host.
  if (node.inputs[ops::Recurrence::lengths].present()) return kernels;
  // The two nodes are chosen apart, so a reserve that is read always has the one layout of our own kernels.
  // cuDNN's gradient does not read it, and takes its own forward pass instead.
  if (forward != nullptr && !node.outputs[ops::Recurrent::private_output].unread) return kernels;
  for (Kernel& kernel : cudnn_recurrent_kernels(layer, node)) kernels.push_back(std::move(kernel));
  return kernels;
}

}  // namespace plumb::cuda
