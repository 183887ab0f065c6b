#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <vector>

#include "plumb/core/call_site.h"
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
  static Tensor from(const Shape& shape, const std::vector<T>& values,
                     const CallSite& /*site*/ = PLUMB_CALLER) {
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<uint8_t> bytes(values.begin(), values.end());
      return from_bytes({shape, DType::boolean}, std::as_bytes(std::span(bytes)));
    } else {
      return from_bytes({shape, dtype_of<T>}, std::as_bytes(std::span(values)));
    }
  }
  /// Shares values that are on the host, in memory order (see Shape), for as long as `block` keeps them.
  static Tensor over(const TensorType& type, std::shared_ptr<void> block);

  bool defined() const { return type().present(); }
  bool is_traced() const { return trace_ != 0; }
  const TensorType& type() const { return storage_ ? static_cast<Stored&>(*storage_).type : traced_type_; }
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }

  // Everything below reads or writes values, so it throws InputError inside a trace: a replay would skip it.

  /// Copies the values out in PyTorch's order.
  void to_bytes(std::span<std::byte> bytes) const;
  /// T must be the element type, but a mask can be read as any: its values are 1 and 0.
  template <class T = float>
  std::vector<T> to_vector(const CallSite& /*site*/ = PLUMB_CALLER) const {
    if (dtype() != DType::boolean) expect(dtype_of<T>);
    if constexpr (std::is_same_v<T, bool>) {
      const std::vector<uint8_t> bytes = to_vector<uint8_t>();
      return {bytes.begin(), bytes.end()};
    } else {
      std::vector<T> values(shape().count());
      (dtype() == dtype_of<T> ? *this : clone().to(dtype_of<T>))
          .to_bytes(std::as_writable_bytes(std::span(values)));
      return values;
    }
  }
  /// The only value of a tensor that has one.
  double item(const CallSite& site = PLUMB_CALLER) const;
  /// The values themselves, in memory order (see Shape). The tensor must be on the host.
  template <class T = float>
  std::span<T> data(const CallSite& /*site*/ = PLUMB_CALLER) const {
    return {static_cast<T*>(host_address(dtype_of<T>)), static_cast<size_t>(shape().count())};
  }
  /// A host copy that shares nothing with this tensor.
  Tensor clone(const CallSite& site = PLUMB_CALLER) const;
  /// A host copy with another element type. Inside a trace it is cast(), and does not throw.
  Tensor to(DType dtype, const CallSite& site = PLUMB_CALLER) const;
  /// Changes the element type of this tensor and of every handle to it. Steps that use it are planned again.
  void store_as(DType dtype) const;
  /// Overwrites the values in place, so compiled steps that use this tensor see the new ones.
  void copy_from(const Tensor& source, const CallSite& site = PLUMB_CALLER) const;
  /// The type and the values, of which a large tensor shows the ends. A traced tensor has only a type.
  std::string text() const;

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

std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// A Tensor parameter that notes the line of the call, for error messages. Pass a Tensor.
class TensorArg : public Tensor {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  TensorArg(const Tensor& tensor, std::source_location line = PLUMB_CALLER) : Tensor(tensor), site_(line) {}

 private:
  CallSite site_;
};

}  // namespace plumb
