#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "plumb/core/error.h"
#include "plumb/core/memory.h"
#include "plumb/core/shape.h"

namespace plumb {

/// A handle to dense values, or to a value of the step being traced. Copies share the values; see clone().
class Tensor {
 public:
  /// An undefined tensor, which stands for an optional argument left out.
  Tensor() = default;

  /// These make real tensors at once, even inside a trace.
  static Tensor empty(const TensorType& type, const std::shared_ptr<Memory>& memory = host_memory());
  static Tensor full(const Shape& shape, double value, DType dtype = DType::float32);
  static Tensor zeros(const Shape& shape, DType dtype = DType::float32) { return full(shape, 0, dtype); }
  /// Copies values given in PyTorch's order.
  static Tensor from_bytes(const TensorType& type, std::span<const std::byte> bytes);
  template <class T>
  static Tensor from(const Shape& shape, const std::vector<T>& values) {
    return from_bytes({shape, dtype_of<T>}, std::as_bytes(std::span(values)));
  }

  bool defined() const { return type().present(); }
  bool is_traced() const { return trace_ != 0; }
  const TensorType& type() const { return storage_ ? static_cast<Stored&>(*storage_).type : traced_type_; }
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }

  // Everything below reads or writes values, so it throws InputError inside a trace: a replay would skip it.

  /// Copies the values out in PyTorch's order.
  void to_bytes(std::span<std::byte> bytes) const;
  template <class T = float>
  std::vector<T> to_vector() const {
    expect(dtype_of<T>);
    std::vector<T> values(shape().count());
    to_bytes(std::as_writable_bytes(std::span(values)));
    return values;
  }
  /// The only value of a tensor that has one.
  double item() const;
  /// The values themselves, in memory order (see Shape). The tensor must be on the host.
  template <class T = float>
  std::span<T> data() const {
    return {static_cast<T*>(host_address(dtype_of<T>)), static_cast<size_t>(shape().count())};
  }
  /// A host copy that shares nothing with this tensor.
  Tensor clone() const;
  /// A host copy with another element type.
  Tensor to(DType dtype) const;
  /// Changes the element type of this tensor and of every handle to it. Steps that use it are planned again.
  void store_as(DType dtype) const;
  /// Overwrites the values in place, so compiled steps that use this tensor see the new ones.
  void copy_from(const Tensor& source) const;

  /// Null for a traced or undefined tensor.
  const std::shared_ptr<Storage>& storage() const { return storage_; }

 private:
  friend class Trace;

  struct Stored : Storage {
    TensorType type;
  };

  void expect(DType dtype) const;
  Storage& readable() const;
  void* host_address(DType dtype) const;

  TensorType traced_type_;
  std::shared_ptr<Storage> storage_;
  uint64_t trace_ = 0;
  int value_ = -1;
};
using Tensors = std::vector<Tensor>;

}  // namespace plumb
