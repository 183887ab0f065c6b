#include "cuda/kernels.h"

namespace plumb::cuda {

std::vector<Kernel> elementwise_kernels(const Node& /*node*/, const Context& /*context*/) { return {}; }

}  // namespace plumb::cuda
