#include "cuda/kernels.h"

namespace plumb::cuda {

std::vector<Kernel> movement_kernels(const Node& /*node*/, const Context& /*context*/) { return {}; }

}  // namespace plumb::cuda
