#pragma once

#include <vector>

#include "plumb/core/tensor.h"

namespace plumb {

/// A tensor in `memory` with these values, made without a second copy on the host.
template <class T>
Tensor upload(const Shape& shape, const std::vector<T>& values, const std::shared_ptr<Memory>& memory) {
  Tensor tensor = Tensor::empty({shape, dtype_of<T>}, memory);
  memory->copy(tensor.storage()->data(), values.data(), tensor.type().bytes());
  return tensor;
}

}  // namespace plumb
