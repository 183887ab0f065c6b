#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "cuda/handle.h"
#include "plumb/core/shape.h"

namespace plumb::cuda {

/// Throws InputError unless it is float32 or a 16-bit type.
cudnnDataType_t cudnn_type(DType type);

/// A descriptor of cuDNN's backend API. Copies share it. All but try_finalize() throw Error on a failure.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, const T& value) {
    return set_all(name, {value});
  }
  template <class T>
  Descriptor& set_all(cudnnBackendAttributeName_t name, std::initializer_list<T> values) {
    return set_range(name, values);
  }
  template <class Range>
  Descriptor& set_range(cudnnBackendAttributeName_t name, const Range& values) {
    write(name, type_of(typename Range::value_type{}), std::ssize(values),
          static_cast<const void*>(std::data(values)));
    return *this;
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::string_view text);
  /// Keeps `part` alive, since cuDNN does not promise to copy it.
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return set_parts(name, {part});
  }
  Descriptor& set_parts(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);

  Descriptor& finalize();
  cudnnStatus_t try_finalize() const { return libraries().cudnnBackendFinalize(raw()); }

  template <class T>
  T get(cudnnBackendAttributeName_t name) const {
    T value{};
    read(name, type_of(value), 1, &value);
    return value;
  }
  template <class T>
  std::vector<T> get_all(cudnnBackendAttributeName_t name, int64_t most) const {
    std::vector<T> values(most);
    values.resize(std::min(most, read(name, type_of(T{}), most, values.data())));
    return values;
  }
  /// How many descriptors an attribute holds.
  int64_t count_parts(cudnnBackendAttributeName_t name) const;
  /// Each of them keeps this one alive.
  std::vector<Descriptor> get_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                    int64_t most) const;

  cudnnBackendDescriptor_t raw() const { return state_->handle.get(); }

 private:
  struct State {
    /// First, so that they outlive the handle.
    std::vector<Descriptor> kept;
    Handle<cudnnBackendDescriptor_t> handle;
  };

  template <class T>
  static void type_of(T) = delete;
  static cudnnBackendAttributeType_t type_of(int64_t) { return CUDNN_TYPE_INT64; }
  static cudnnBackendAttributeType_t type_of(bool) { return CUDNN_TYPE_BOOLEAN; }
  static cudnnBackendAttributeType_t type_of(cudnnPointwiseMode_t) { return CUDNN_TYPE_POINTWISE_MODE; }
  static cudnnBackendAttributeType_t type_of(cudnnNanPropagation_t) { return CUDNN_TYPE_NAN_PROPOGATION; }
  static cudnnBackendAttributeType_t type_of(cudnnReduceTensorOp_t) {
    return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  }
  static cudnnBackendAttributeType_t type_of(float) { return CUDNN_TYPE_FLOAT; }
  static cudnnBackendAttributeType_t type_of(void*) { return CUDNN_TYPE_VOID_PTR; }
  static cudnnBackendAttributeType_t type_of(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
  static cudnnBackendAttributeType_t type_of(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
  static cudnnBackendAttributeType_t type_of(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static cudnnBackendAttributeType_t type_of(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }
  static cudnnBackendAttributeType_t type_of(cudnnBackendKnobType_t) { return CUDNN_TYPE_KNOB_TYPE; }
  static cudnnBackendAttributeType_t type_of(cudnnBackendNumericalNote_t) {
    return CUDNN_TYPE_NUMERICAL_NOTE;
  }
  static cudnnBackendAttributeType_t type_of(cudnnBackendBehaviorNote_t) { return CUDNN_TYPE_BEHAVIOR_NOTE; }

  void write(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
             const void* values) const;
  /// Returns how many values the attribute has.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
               void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace plumb::cuda
