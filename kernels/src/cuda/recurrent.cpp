#include "cuda/kernels.h"
#include "cuda/recurrent_layer.h"

namespace plumb::cuda {

std::vector<Kernel> recurrent_kernels(const Node& node, const Context& context) {
  const auto* forward = node.op.as<ops::Recurrent>();
  const auto* gradient = node.op.as<ops::RecurrentGrad>();
  if (forward == nullptr && gradient == nullptr) return {};
  const RecurrentLayer layer(forward != nullptr ? ops::Recurrence(*forward) : ops::Recurrence(*gradient),
                             node, context);
  const auto own = forward != nullptr ? own_forward : own_gradient;
  std::vector<Kernel> kernels;
  if (fits_on_chip(layer)) kernels.push_back(own(layer, node, Stepping::persistent));
  kernels.push_back(own(layer, node, Stepping::stepwise));
  // A reserve that is read has our layout, unless the gradient's kernel names another maker.
  if (forward != nullptr ? node.outputs[ops::Recurrent::private_output].unread : gradient->owns_reserve)
    std::ranges::move(cudnn_recurrent_kernels(layer, node), std::back_inserter(kernels));
  return kernels;
}

}  // namespace plumb::cuda
