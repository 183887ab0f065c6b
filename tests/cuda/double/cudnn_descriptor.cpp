#include "cuda/double/cudnn_descriptor.h"

#include <fmt/core.h>

#include "cuda/double/cudnn_convolution.h"

namespace plumb::test::gpu {
namespace {

struct Rule {
  cudnnBackendDescriptorType_t owner;
  cudnnBackendAttributeType_t type;
  int64_t max_count = 1;
};

const std::map<Descriptor::Name, Rule> rules{
    {CUDNN_ATTR_TENSOR_UNIQUE_ID, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_INT64}},
    {CUDNN_ATTR_TENSOR_DATA_TYPE, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
    {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_INT64}},
    {CUDNN_ATTR_TENSOR_DIMENSIONS, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_INT64, CUDNN_DIM_MAX}},
    {CUDNN_ATTR_TENSOR_STRIDES, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_INT64, CUDNN_DIM_MAX}},
    {CUDNN_ATTR_TENSOR_IS_VIRTUAL, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_BOOLEAN}},
    {CUDNN_ATTR_TENSOR_IS_BY_VALUE, {CUDNN_BACKEND_TENSOR_DESCRIPTOR, CUDNN_TYPE_BOOLEAN}},
    {CUDNN_ATTR_MATMUL_COMP_TYPE, {CUDNN_BACKEND_MATMUL_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
    {CUDNN_ATTR_REDUCTION_OPERATOR, {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE}},
    {CUDNN_ATTR_REDUCTION_COMP_TYPE, {CUDNN_BACKEND_REDUCTION_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
    {CUDNN_ATTR_POINTWISE_AXIS, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_INT64}},
    {CUDNN_ATTR_POINTWISE_MODE, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_POINTWISE_MODE}},
    {CUDNN_ATTR_POINTWISE_MATH_PREC, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
    {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, {CUDNN_BACKEND_POINTWISE_DESCRIPTOR, CUDNN_TYPE_NAN_PROPOGATION}},
    {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_DATA_TYPE}},
    {CUDNN_ATTR_CONVOLUTION_CONV_MODE, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_CONVOLUTION_MODE}},
    {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_INT64}},
    {CUDNN_ATTR_CONVOLUTION_DILATIONS, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_INT64, 3}},
    {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_INT64, 3}},
    {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_INT64, 3}},
    {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, CUDNN_TYPE_INT64, 3}},
    {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_TYPE_HANDLE}},
    {CUDNN_ATTR_OPERATIONGRAPH_OPS,
     {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR, 50}},
    {CUDNN_ATTR_ENGINEHEUR_MODE, {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_TYPE_HEUR_MODE}},
    {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH,
     {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR}},
    {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_TYPE_HANDLE}},
    {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
     {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR}},
    {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_TYPE_INT64, 16}},
    {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_TYPE_VOID_PTR, 16}},
    {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, CUDNN_TYPE_VOID_PTR}},
};

Rule rule_for(Descriptor::Name name) {
  if (const auto rule = rules.find(name); rule != rules.end()) return rule->second;
  const auto is_among = [&](Descriptor::Name first, Descriptor::Name last) {
    return name >= first && name <= last;
  };
  if (is_among(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_ATTR_OPERATION_POINTWISE_YDESC) ||
      name == CUDNN_ATTR_OPERATION_POINTWISE_TDESC)
    return {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  if (is_among(CUDNN_ATTR_OPERATION_MATMUL_ADESC, CUDNN_ATTR_OPERATION_MATMUL_DESC))
    return {CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  if (is_among(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, CUDNN_ATTR_OPERATION_REDUCTION_DESC))
    return {CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  if (is_among(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, CUDNN_ATTR_OPERATION_RESHAPE_YDESC))
    return {CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  for (const Direction& direction : directions) {
    if (name == direction.alpha || name == direction.beta) return {direction.kind, CUDNN_TYPE_FLOAT};
    if (name == direction.settings || name == direction.x || name == direction.w || name == direction.y)
      return {direction.kind, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  }
  throw Refusal{CUDNN_STATUS_NOT_SUPPORTED,
                fmt::format("the double cannot set attribute {}", static_cast<int>(name))};
}

size_t element_bytes(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR) return sizeof(void*);
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  // The others are float and enumerations.
  return type == CUDNN_TYPE_INT64 ? sizeof(int64_t) : sizeof(int32_t);
}

}  // namespace

const Descriptor::Attribute& Descriptor::at(Name name) const {
  if (!has(name))
    throw Refusal{CUDNN_STATUS_BAD_PARAM, fmt::format("attribute {} is not set", static_cast<int>(name))};
  return attributes.at(name);
}

void Descriptor::set(Name name, cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  require(!finalized, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is already finalized");
  const Rule rule = rule_for(name);
  if (rule.owner != kind || rule.type != type || count < 1 || count > rule.max_count || values == nullptr) {
    throw Refusal{CUDNN_STATUS_BAD_PARAM, fmt::format("attribute {} has the wrong descriptor, type or count",
                                                      static_cast<int>(name))};
  }
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    std::vector<Descriptor> parts;
    for (int64_t index = 0; index < count; ++index) {
      parts.push_back(descriptor_of(static_cast<const cudnnBackendDescriptor_t*>(values)[index]));
      // The heuristics' configurations come ready for use.
      require(parts.back().finalized, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a part is not finalized");
    }
    return provide(name, std::move(parts));
  }
  const auto* first = static_cast<const char*>(values);
  attributes[name] = {type, count, {first, first + count * element_bytes(type)}};
}

void Descriptor::get(Name name, cudnnBackendAttributeType_t type, int64_t room, int64_t* count,
                     void* values) const {
  require(finalized, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not finalized");
  const Attribute& attribute = at(name);
  require(attribute.type == type, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "the attribute has another type");
  const int64_t written = std::min(room, attribute.count);
  if (count != nullptr) *count = room == 0 ? attribute.count : written;
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    std::copy_n(attribute.bytes.begin(), written * element_bytes(type), static_cast<char*>(values));
    return;
  }
  for (int64_t index = 0; index < written; ++index) {
    Descriptor& target = descriptor_of(static_cast<cudnnBackendDescriptor_t*>(values)[index]);
    require(target.kind == attribute.descriptors[index]->kind, CUDNN_STATUS_BAD_PARAM,
            "a result needs a descriptor of its own kind to go into");
    target = *attribute.descriptors[index];
  }
}

void Descriptor::provide(Name name, std::vector<Descriptor> parts) {
  Attribute& attribute = attributes[name] = {CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts)};
  for (Descriptor& given : parts)
    attribute.descriptors.push_back(std::make_shared<Descriptor>(std::move(given)));
}

Descriptor& descriptor_of(cudnnBackendDescriptor_t handle) {
  require(handle != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "a descriptor is null");
  return *static_cast<Descriptor*>(handle);
}

const Descriptor& finalized(cudnnBackendDescriptor_t handle, cudnnBackendDescriptorType_t kind) {
  const Descriptor& descriptor = descriptor_of(handle);
  require(descriptor.kind == kind && descriptor.finalized, CUDNN_STATUS_BAD_PARAM,
          "a descriptor is of another kind, or is not finalized");
  return descriptor;
}

}  // namespace plumb::test::gpu
