#include "plumb/core/dlpack.h"

#include <algorithm>
#include <cstring>
#include <dlpack/dlpack.h>

#include "check.h"
#include "indexing.h"

namespace plumb {
namespace {

/// kDLBool, which headers older than 0.8 lack.
constexpr uint8_t bool_code = 6;

constexpr std::array<std::pair<DType, uint8_t>, 8> type_codes{{{DType::float32, kDLFloat},
                                                               {DType::float64, kDLFloat},
                                                               {DType::float16, kDLFloat},
                                                               {DType::bfloat16, kDLBfloat},
                                                               {DType::int32, kDLInt},
                                                               {DType::int64, kDLInt},
                                                               {DType::uint8, kDLUInt},
                                                               {DType::boolean, bool_code}}};

DType dtype_from(const DLDataType& type) {
  const auto* found = std::ranges::find_if(type_codes, [&](const auto& entry) {
    return entry.second == type.code && size_of(entry.first) * 8 == type.bits && type.lanes == 1;
  });
  require(found != type_codes.end(),
          "from_dlpack: type code {} with {} bits and {} lanes is not one of float32, float64, float16, "
          "bfloat16, int32, int64, uint8 and bool",
          type.code, type.bits, type.lanes);
  return found->first;
}

DLDevice place_of(const Memory& memory) {
  const std::optional<int> gpu = memory.gpu_index();
  return {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)};
}

/// No strides mean row-major.
Shape::Index strides_of(const DLTensor& tensor) {
  Shape::Index strides{};
  int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= tensor.shape[axis])
    strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : dense;
  return strides;
}

/// A host copy of values that lie in `memory` with any strides.
Tensor gathered(const TensorType& type, const std::byte* first, const Shape::Index& strides, Memory& memory) {
  const auto size = static_cast<int64_t>(size_of(type.dtype));
  int64_t lowest = 0;
  int64_t highest = 0;
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    (strides[axis] < 0 ? lowest : highest) += strides[axis] * (type.shape[axis] - 1);
  std::vector<std::byte> staged(memory.gpu_index() ? (highest - lowest + 1) * size : 0);
  if (!staged.empty()) {
    memory.copy_foreign(staged.data(), first + lowest * size, staged.size());
    first = staged.data() - lowest * size;
  }
  Tensor copy = Tensor::empty(type);
  auto* const values = static_cast<std::byte*>(copy.storage()->data());
  const Shape::Index own = type.shape.strides();
  for_each_index(type.shape, [&](const Shape::Index& index) {
    std::memcpy(values + offset_of(index, own) * size, first + offset_of(index, strides) * size, size);
  });
  return copy;
}

struct Export {
  DLManagedTensor managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): filled in before use
  /// Not the tensor, whose values move when another device uses it.
  std::shared_ptr<void> block;
  Shape::Index sizes{}, strides{};
};

}  // namespace

DLManagedTensor* to_dlpack(const TensorArg& tensor) {
  require(tensor.storage() != nullptr, "to_dlpack takes a real tensor, not a traced or undefined one");
  const Storage& storage = *tensor.storage();
  // A copy to the host waits for the device's earlier work.
  std::byte first{};
  storage.memory().copy(&first, storage.data(), 1);

  auto owner =
      std::make_unique<Export>(Export{.block = storage.block(), .strides = tensor.shape().strides()});
  std::ranges::copy(tensor.shape(), owner->sizes.begin());
  const uint8_t code =
      std::ranges::find(type_codes, tensor.dtype(), &std::pair<DType, uint8_t>::first)->second;
  owner->managed = {.dl_tensor = {.data = storage.data(),
                                  .device = place_of(storage.memory()),
                                  .ndim = tensor.shape().rank(),
                                  .dtype = {code, static_cast<uint8_t>(size_of(tensor.dtype()) * 8), 1},
                                  .shape = owner->sizes.data(),
                                  .strides = owner->strides.data(),
                                  .byte_offset = 0},
                    .manager_ctx = owner.get(),
                    .deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &owner.release()->managed;
}

Tensor from_dlpack(DLManagedTensor* managed, const std::shared_ptr<Memory>& memory,
                   const CallSite& /*site*/) {
  require(managed != nullptr && managed->dl_tensor.ndim >= 0, "from_dlpack needs a tensor");
  const DLTensor& source = managed->dl_tensor;
  const TensorType type{Shape(std::span<const int64_t>(source.shape, source.ndim)), dtype_from(source.dtype)};
  const DLDevice wanted = place_of(*memory);
  const bool on_host = source.device.device_type == kDLCPU || source.device.device_type == kDLCUDAHost;
  require(memory->gpu_index()
              ? source.device.device_type == kDLCUDA && source.device.device_id == wanted.device_id
              : on_host,
          "from_dlpack: the values are on DLPack device {}:{}, not {}:{}; pass the memory() of their device",
          static_cast<int>(source.device.device_type), source.device.device_id,
          static_cast<int>(wanted.device_type), wanted.device_id);

  std::byte* const first = static_cast<std::byte*>(source.data) + source.byte_offset;
  const std::shared_ptr<void> block(first, [managed](void* /*first*/) {
    if (managed->deleter != nullptr) managed->deleter(managed);
  });
  const Shape::Index strides = strides_of(source);
  bool dense = reinterpret_cast<uintptr_t>(first) % size_of(type.dtype) == 0;
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    dense &= type.shape[axis] == 1 || strides[axis] == type.shape.strides()[axis];
  if (!dense) return gathered(type, first, strides, *memory);
  if (on_host) return Tensor::over(type, block);
  Tensor copy = Tensor::empty(type, memory);
  memory->copy_foreign(copy.storage()->data(), first, type.bytes());
  return copy;
}

}  // namespace plumb
