#include "cuda/operation_graph.h"

namespace plumb::cuda {

OperationGraph::Form OperationGraph::Form::dense(const Axes& sizes, cudnnDataType_t type) {
  return {sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}, type};
}

OperationGraph::Form OperationGraph::Form::transposed() const {
  return {{sizes[0], sizes[1], sizes[3], sizes[2]}, {strides[0], strides[1], strides[3], strides[2]}, type};
}

Descriptor OperationGraph::Places::addresses(const Operands& at, void* workspace) const {
  std::vector<void*> pointers;
  for (const auto& place : places) {
    if (const auto* operand = std::get_if<Operand>(&place))
      pointers.push_back((operand->is_output ? at.outputs : at.inputs)[operand->index]);
    if (const auto* part = std::get_if<Scratch<std::byte>>(&place)) pointers.push_back(part->at(at));
    if (const auto* value = std::get_if<float>(&place)) pointers.push_back(const_cast<float*>(value));
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_range(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set_range(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, pointers)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, workspace)
      .finalize();
}

OperationGraph::Term OperationGraph::term(const Form& form, bool is_virtual, bool by_value) {
  return {form, Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
                    .set(CUDNN_ATTR_TENSOR_DATA_TYPE, form.type)
                    .set_range(CUDNN_ATTR_TENSOR_DIMENSIONS, form.sizes)
                    .set_range(CUDNN_ATTR_TENSOR_STRIDES, form.strides)
                    .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, ++last_id_)
                    .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment)
                    .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, is_virtual)
                    .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, by_value)
                    .finalize()};
}

OperationGraph::Term OperationGraph::real(const Places::Place& place, const Form& form) {
  Term made = term(form, /*is_virtual=*/false, std::holds_alternative<float>(place));
  places_.ids.push_back(last_id_);
  places_.places.push_back(place);
  return made;
}

OperationGraph::Term OperationGraph::scratch(const Axes& sizes) {
  const Form form = Form::dense(sizes);
  return real(places_.scratch.add(sizes[0] * form.strides[0] * sizeof(float)), form);
}

OperationGraph::Term OperationGraph::matmul(const Term& a, const Term& b, const Term& to) {
  Descriptor settings(CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  settings.set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT).finalize();
  operations_.emplace_back(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_MATMUL_DESC, settings)
      .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
      .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
      .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, to.descriptor)
      .finalize();
  return to;
}

OperationGraph::Term OperationGraph::reduce(cudnnReduceTensorOp_t how, const Term& x, const Term& to) {
  Descriptor settings(CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_REDUCTION_OPERATOR, how)
      .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
      .finalize();
  operations_.emplace_back(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
      .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, to.descriptor)
      .finalize();
  return to;
}

OperationGraph::Term OperationGraph::reshape(const Term& x, const Term& to) {
  operations_.emplace_back(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
      .set(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, to.descriptor)
      .finalize();
  return to;
}

OperationGraph::Term OperationGraph::pointwise(cudnnPointwiseMode_t mode, const std::vector<Term>& operands,
                                               const Term& to, int64_t axis) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings.set(CUDNN_ATTR_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC,
           to.form.type == CUDNN_DATA_BOOLEAN ? to.form.type : CUDNN_DATA_FLOAT);
  if (axis >= 0) settings.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
  Descriptor& operation = operations_.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  constexpr std::array names{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                             CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (size_t index = 0; index < operands.size(); ++index)
    operation.set(names[index], operands[index].descriptor);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.finalize())
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, to.descriptor)
      .finalize();
  return to;
}

}  // namespace plumb::cuda
