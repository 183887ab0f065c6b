#pragma once

#include "cuda/backend.h"

namespace plumb::cuda {

/// An H100 SXM, as cuDNN takes a GPU that it is to plan for without having it.
Descriptor h100_properties();

}  // namespace plumb::cuda
