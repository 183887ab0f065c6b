#pragma once

#include "plumb/core/tensor.h"

// From <dlpack/dlpack.h>, which only the caller's own code needs.
struct DLManagedTensor;

namespace plumb {

/// Shares the tensor's values, once its device has finished writing them. Rank 4 has channels-last strides.
/// The receiver must call the deleter, and may do so after the tensor is gone.
DLManagedTensor* to_dlpack(const TensorArg& tensor);

/// Takes over `managed`, whose values must be finished and in `memory`: the host's, or that of a GPU's
/// device. They are shared if they are on the host and lie as Plumb stores them (see Shape), and are copied
/// otherwise. After an InputError the caller still owns `managed`.
Tensor from_dlpack(DLManagedTensor* managed, const std::shared_ptr<Memory>& memory = host_memory(),
                   const CallSite& site = PLUMB_CALLER);

}  // namespace plumb
