#pragma once

#include <memory>

#include "cuda/api.h"

namespace plumb::cuda {

/// Owns one of NVIDIA's handles or descriptors, all of which are pointers. Shared, so that a Kernel can hold
/// it.
template <class Raw>
using Handle = std::shared_ptr<std::remove_pointer_t<Raw>>;

/// Calls create(&raw, arguments...), and destroy(raw) when the last owner goes.
template <class Raw, class Status, class... Parameters, class... Arguments>
Handle<Raw> make_handle(Status (*create)(Raw*, Parameters...), Status (*destroy)(Raw),
                        Arguments... arguments) {
  Raw raw = nullptr;
  check(create(&raw, arguments...));
  return {raw, destroy};
}

}  // namespace plumb::cuda
