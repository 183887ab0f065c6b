#pragma once

#include <array>
#include <variant>

#include "cuda/engines.h"
#include "workspace.h"

namespace plumb::cuda {

/// Builds a graph of cuDNN's operations on tensors of rank 4, and notes where each real tensor will be.
class OperationGraph {
 public:
  /// In bytes, of every real tensor.
  static constexpr int64_t alignment = 16;

  using Axes = std::array<int64_t, 4>;
  /// Of a tensor.
  struct Form {
    static Form dense(const Axes& sizes, cudnnDataType_t type = CUDNN_DATA_FLOAT);
    Form transposed() const;
    Form as(cudnnDataType_t other) const { return {sizes, strides, other}; }

    Axes sizes, strides;
    cudnnDataType_t type;
  };
  struct Term {
    Form form;
    Descriptor descriptor;
  };
  /// Where a kernel's tensors are: among its operands, in its workspace, or on the host.
  struct Places {
    /// For cudnnBackendExecute. It points into this, which must outlive the call.
    Descriptor addresses(const Operands& at, void* workspace) const;

    struct Operand {
      bool is_output;
      size_t index;
    };
    using Place = std::variant<Operand, Scratch<std::byte>, float>;
    std::vector<int64_t> ids;
    std::vector<Place> places;
    Workspace scratch;
  };

  Term input(size_t index, const Form& form) { return real(Places::Operand{false, index}, form); }
  Term output(size_t index, const Form& form) { return real(Places::Operand{true, index}, form); }
  /// Dense and float32.
  Term scratch(const Axes& sizes);
  Term scalar(float value) { return real(value, Form::dense({1, 1, 1, 1})); }
  /// One that never reaches memory.
  Term unstored(const Form& form) { return term(form, /*is_virtual=*/true, /*by_value=*/false); }

  // Each of these adds an operation, and returns `to`.
  Term matmul(const Term& a, const Term& b, const Term& to);
  Term reduce(cudnnReduceTensorOp_t how, const Term& x, const Term& to);
  Term reshape(const Term& x, const Term& to);
  /// Of up to three operands. `axis` is that of CUDNN_POINTWISE_GEN_INDEX.
  Term pointwise(cudnnPointwiseMode_t mode, const std::vector<Term>& operands, const Term& to,
                 int64_t axis = -1);
  /// To a virtual float32 tensor of the first operand's sizes.
  Term pointwise(cudnnPointwiseMode_t mode, const std::vector<Term>& operands) {
    return pointwise(mode, operands, unstored(Form::dense(operands[0].form.sizes)));
  }

  const std::vector<Descriptor>& operations() const { return operations_; }
  const Places& places() const { return places_; }

 private:
  Term term(const Form& form, bool is_virtual, bool by_value);
  Term real(const Places::Place& place, const Form& form);

  std::vector<Descriptor> operations_;
  Places places_;
  int64_t last_id_ = 0;
};

}  // namespace plumb::cuda
