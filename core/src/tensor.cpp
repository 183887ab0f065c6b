#include "plumb/core/tensor.h"

#include <algorithm>
#include <cstring>

#include "check.h"
#include "indexing.h"
#include "plumb/core/elementwise.h"
#include "trace.h"

namespace plumb {
namespace {

enum class Direction : uint8_t { into_memory_order, out_of_memory_order };

void reorder(const TensorType& type, const std::byte* from, std::byte* to, Direction direction) {
  if (type.shape.is_row_major()) {
    std::memcpy(to, from, type.bytes());
    return;
  }
  // Each image is a matrix of channels by pixels, transposed.
  const int64_t image = type.shape.count() / type.shape[0];
  const int64_t rows = direction == Direction::into_memory_order ? type.shape[1] : image / type.shape[1];
  const int64_t columns = image / rows;
  with_type(type.dtype, to, [&]<class T>(T* /*type*/) {
    for (int64_t first = 0; first < type.shape.count(); first += image) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          // Bytes from a file need not be aligned.
          std::memcpy(to + (first + column * rows + row) * sizeof(T),
                      from + (first + row * columns + column) * sizeof(T), sizeof(T));
        }
      }
    }
  });
}

void require_bytes(const TensorType& type, size_t bytes) {
  if (bytes == type.bytes()) return;
  throw InputError(fmt::format("a tensor of {} has {} values, not {}", type.text(), type.shape.count(),
                               static_cast<double>(bytes) / static_cast<double>(size_of(type.dtype))));
}

}  // namespace

Tensor Tensor::empty(const TensorType& type, const std::shared_ptr<Memory>& memory) {
  require(type.present(), "a tensor needs an element type");
  Tensor tensor;
  tensor.storage_ = std::make_shared<Stored>(Stored{{memory, type.bytes()}, type});
  return tensor;
}

Tensor Tensor::over(const TensorType& type, std::shared_ptr<void> block) {
  require(type.present() && block != nullptr, "a tensor needs an element type and values");
  Tensor tensor;
  tensor.storage_ = std::make_shared<Stored>(Stored{{host_memory(), type.bytes(), std::move(block)}, type});
  return tensor;
}

Tensor Tensor::full(const Shape& shape, double value, DType dtype) {
  // A mask stands for float32 values, but holds only two of them.
  if (dtype == DType::boolean && value != 0 && value != 1) dtype = DType::float32;
  Tensor tensor = empty({shape, dtype});
  with_type(dtype, tensor.storage_->data(),
            [&]<class T>(T* values) { std::fill_n(values, shape.count(), static_cast<T>(value)); });
  return tensor;
}

Tensor Tensor::from_bytes(const TensorType& type, std::span<const std::byte> bytes) {
  require_bytes(type, bytes.size());
  Tensor tensor = empty(type);
  reorder(type, bytes.data(), static_cast<std::byte*>(tensor.storage_->data()), Direction::into_memory_order);
  return tensor;
}

void Tensor::to_bytes(std::span<std::byte> bytes) const {
  const Tensor source = readable().on_host() ? *this : clone();
  require_bytes(type(), bytes.size());
  reorder(type(), static_cast<const std::byte*>(source.storage_->data()), bytes.data(),
          Direction::out_of_memory_order);
}

double Tensor::item(const CallSite& /*site*/) const {
  const Storage& storage = readable();
  if (shape().count() != 1) throw InputError(fmt::format("item() needs one value, not {}", type().text()));
  double result = 0;
  with_type(dtype(), nullptr, [&]<class T>(T* /*type*/) {
    T value{};
    storage.copy_to(&value, *host_memory());
    result = static_cast<double>(value);
  });
  return result;
}

Tensor Tensor::clone(const CallSite& /*site*/) const {
  const Storage& storage = readable();
  Tensor copy = empty(type());
  storage.copy_to(copy.storage_->data(), *host_memory());
  return copy;
}

Tensor Tensor::to(DType dtype, const CallSite& /*site*/) const {
  if (Trace::current() != nullptr) return cast(*this, dtype);
  const Tensor source = readable().on_host() ? *this : clone();
  Tensor result = empty({shape(), dtype});
  with_type(source.dtype(), source.storage_->data(), [&](const auto* from) {
    with_type(dtype, result.storage_->data(), [&]<class T>(T* values) {
      std::transform(from, from + shape().count(), values, [](auto value) { return static_cast<T>(value); });
    });
  });
  return result;
}

void Tensor::store_as(DType dtype) const {
  auto& stored = static_cast<Stored&>(readable());
  if (dtype != stored.type.dtype) stored = static_cast<Stored&>(*to(dtype).storage_);
}

void Tensor::copy_from(const Tensor& source, const CallSite& /*site*/) const {
  const Storage& storage = readable();
  if (source.dtype() == DType::boolean && dtype() != DType::boolean) return copy_from(source.to(dtype()));
  if (source.type() != type()) {
    throw InputError(fmt::format("cannot copy {} into {}", source.type().text(), type().text()));
  }
  if (source.storage_ != storage_) source.readable().copy_to(storage.data(), storage.memory());
}

void Tensor::expect(DType dtype) const {
  if (dtype != type().dtype) {
    throw InputError(fmt::format("a tensor of {} was read as {}", type().text(), name_of(dtype)));
  }
}

Storage& Tensor::readable() const {
  require(defined(), "the tensor is undefined");
  require(
      Trace::current() == nullptr && !is_traced(),
      "values cannot be read or written while a step is traced, nor those of its placeholders afterwards; "
      "return the tensor from the step, or use assign(), cast() or randn_like()");
  return *storage_;
}

void* Tensor::host_address(DType dtype) const {
  const Storage& storage = readable();
  expect(dtype);
  require(storage.on_host(), "the tensor is on a device; clone() gives a copy on the host");
  return storage.data();
}

}  // namespace plumb
