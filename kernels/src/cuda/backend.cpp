#include "cuda/backend.h"

#include <fmt/core.h>

#include "plumb/core/error.h"

namespace plumb::cuda {

cudnnDataType_t cudnn_type(DType type) {
  if (type == DType::float16) return CUDNN_DATA_HALF;
  if (type == DType::bfloat16) return CUDNN_DATA_BFLOAT16;
  if (type == DType::float32) return CUDNN_DATA_FLOAT;
  throw InputError(fmt::format("cuDNN is not used for {}", name_of(type)));
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  check(libraries().cudnnBackendCreateDescriptor(type, &created));
  state_->handle.reset(created, libraries().cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, std::string_view text) {
  write(name, CUDNN_TYPE_CHAR, std::ssize(text), text.data());
  return *this;
}

Descriptor& Descriptor::set_parts(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
  std::vector<cudnnBackendDescriptor_t> pointers;
  pointers.reserve(parts.size());
  for (const Descriptor& part : parts) pointers.push_back(state_->kept.emplace_back(part).raw());
  write(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), static_cast<const void*>(pointers.data()));
  return *this;
}

Descriptor& Descriptor::finalize() {
  check(try_finalize());
  return *this;
}

int64_t Descriptor::count_parts(cudnnBackendAttributeName_t name) const {
  return read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
}

std::vector<Descriptor> Descriptor::get_parts(cudnnBackendAttributeName_t name,
                                              cudnnBackendDescriptorType_t type, int64_t most) const {
  if (most == 0) return {};
  // cuDNN fills in descriptors that the caller has made.
  std::vector<Descriptor> parts;
  std::vector<cudnnBackendDescriptor_t> pointers;
  while (std::ssize(parts) < most) {
    pointers.push_back(parts.emplace_back(type).raw());
    parts.back().state_->kept.push_back(*this);
  }
  const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(pointers.data()));
  parts.erase(parts.begin() + std::min(count, most), parts.end());
  return parts;
}

void Descriptor::write(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                       const void* values) const {
  check(libraries().cudnnBackendSetAttribute(raw(), name, type, count, values));
}

int64_t Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                         void* values) const {
  int64_t count = 0;
  check(libraries().cudnnBackendGetAttribute(raw(), name, type, most, &count, values));
  return count;
}

}  // namespace plumb::cuda
