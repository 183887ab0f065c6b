#pragma once

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "cuda/double/frame.h"

namespace plumb::test::gpu {

/// What a cudnnBackendDescriptor_t points to: attributes as they were set, or as finalizing worked them out.
struct Descriptor {
  using Name = cudnnBackendAttributeName_t;

  struct Attribute {
    cudnnBackendAttributeType_t type;
    int64_t count = 0;
    std::vector<char> bytes{};
    std::vector<std::shared_ptr<const Descriptor>> descriptors{};
  };

  bool has(Name name) const { return attributes.contains(name); }
  /// Refuses one that was not set.
  const Attribute& at(Name name) const;
  const Descriptor& part(Name name) const { return *at(name).descriptors.at(0); }

  template <class T = int64_t>
  std::vector<T> list(Name name) const {
    std::vector<T> values(at(name).count);
    std::copy(at(name).bytes.begin(), at(name).bytes.end(), reinterpret_cast<char*>(values.data()));
    return values;
  }
  template <class T = int64_t>
  T value(Name name) const {
    return list<T>(name).at(0);
  }

  /// These are as cudnnBackendSetAttribute and cudnnBackendGetAttribute.
  void set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values);
  void get(Name name, cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* values) const;

  /// These two set what a caller can only read.
  template <class T>
  void provide(Name name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    attributes[name] = {type, std::ssize(values), {first, first + values.size() * sizeof(T)}};
  }
  void provide(Name name, std::vector<Descriptor> parts);

  cudnnBackendDescriptorType_t kind;
  bool finalized = false;
  std::map<Name, Attribute> attributes{};
};

/// Refuses a null handle.
Descriptor& descriptor_of(cudnnBackendDescriptor_t handle);
/// Also refuses one of another kind, or that is not finalized.
const Descriptor& finalized(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t kind);

}  // namespace plumb::test::gpu
