#include <optional>

#include "cuda/gemm.h"
#include "cuda/recurrent_layer.h"
#include "cuda/workspace.h"

namespace plumb::cuda {
namespace {

using enum ops::Recurrence::Input;

CellStep first_step(const RecurrentLayer& layer, const Operands& operands, float* kept) {
  float* const inner = kept + layer.tokens() * layer.gates;
  return {.sequences = layer.sequences(operands),
          .is_lstm = layer.cell == Cell::lstm,
          .hidden = layer.hidden,
          .step = 0,
          .reserve = {kept, inner, inner + layer.tokens() * layer.hidden}};
}

/// Makes the products of one kernel, which run one after another and so share a workspace.
class Products {
 public:
  explicit Products(const RecurrentLayer& layer) : layer_(layer) {}

  Gemm add(GemmProblem problem) {
    problem.operand_type = layer_.type;
    problem.tf32 = layer_.tf32;
    Gemm gemm = Gemm::best(layer_.context, problem);
    workspace_bytes_ = std::max(workspace_bytes_, gemm.workspace_bytes());
    return gemm;
  }
  /// A product that gives one of the node's results.
  std::optional<Gemm> add_if_read(const Value& result, GemmProblem problem) {
    if (result.unread) return std::nullopt;
    problem.result_type = result.dtype;
    return add(problem);
  }
  size_t workspace_bytes() const { return workspace_bytes_; }

 private:
  const RecurrentLayer& layer_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

Kernel stepwise_forward(const RecurrentLayer& layer, const Node& node) {
  Products products(layer);
  const Gemm of_input =
      products.add({.m = layer.tokens(), .n = layer.gates, .k = layer.features, .transpose_b = true});
  const Gemm of_state =
      products.add({.m = layer.rows, .n = layer.gates, .k = layer.hidden, .transpose_b = true});

  Workspace workspace;
  const Scratch for_products = workspace.add(products.workspace_bytes());
  const Scratch inputs = workspace.add(layer.bytes(layer.tokens() * layer.features));
  const size_t state_bytes = layer.bytes(layer.rows * layer.hidden);
  const Scratch state = workspace.add(state_bytes);
  const Scratch from_state = workspace.add(layer.rows * layer.gates * sizeof(float));

  const auto enqueue = [=](const Operands& operands) {
    const auto result = [&](size_t index) {
      return node.outputs[index].unread ? Buffer{} : output_of(node, operands, index);
    };
    CellArguments cell{.at = first_step(layer, operands, operands.out(ops::Recurrent::private_output)),
                       .from_state = from_state.at<float>(operands),
                       .bias_ih = input_of(node, operands, bias_ih),
                       .bias_hh = input_of(node, operands, bias_hh),
                       .state = {state.at(operands), layer.type},
                       .sequence = result(0),
                       .last = result(1)};
    layer.reorder(order_by_step, operands, layer.features, operands.inputs[x], inputs.at(operands));
    of_input.enqueue({.a = inputs.at(operands),
                      .b = operands.inputs[weight_ih],
                      .y = cell.at.reserve.gates,
                      .workspace = for_products.at(operands)});
    layer.clear(state.at(operands), state_bytes);
    for (; cell.at.step < layer.time; ++cell.at.step) {
      of_state.enqueue({.a = state.at(operands),
                        .b = operands.inputs[weight_hh],
                        .y = from_state.at(operands),
                        .workspace = for_products.at(operands)});
      layer.context.launch_over(advance_cell, layer.rows * layer.hidden, cell);
    }
  };
  return {"stepwise", workspace.bytes(), enqueue};
}

Kernel stepwise_gradient(const RecurrentLayer& layer, const Node& node) {
  const size_t step_bytes = layer.bytes(layer.rows * layer.gates);
  Products products(layer);
  const Gemm to_state = products.add({.m = layer.rows,
                                      .n = layer.hidden,
                                      .k = layer.gates,
                                      .a_alignment = static_cast<int64_t>(step_bytes)});
  const std::optional<Gemm> to_input =
      products.add_if_read(node.outputs[x], {.m = layer.tokens(), .n = layer.features, .k = layer.gates});
  const std::optional<Gemm> to_weight_ih =
      products.add_if_read(node.outputs[weight_ih],
                           {.m = layer.gates, .n = layer.features, .k = layer.tokens(), .transpose_a = true});
  const std::optional<Gemm> to_weight_hh =
      products.add_if_read(node.outputs[weight_hh],
                           {.m = layer.gates, .n = layer.hidden, .k = layer.tokens(), .transpose_a = true});

  Workspace workspace;
  const Scratch for_products = workspace.add(products.workspace_bytes());
  // First the inputs by step, then their gradients.
  const Scratch inputs = workspace.add(layer.bytes(layer.tokens() * layer.features));
  const Scratch d_from_input = workspace.add(layer.time * step_bytes);
  const Scratch d_from_state =
      layer.cell == Cell::lstm ? d_from_input : workspace.add(layer.time * step_bytes);
  const Scratch states_before = workspace.add(layer.bytes(layer.tokens() * layer.hidden));
  const size_t unit_bytes = layer.rows * layer.hidden * sizeof(float);
  const Scratch through_product = workspace.add(unit_bytes);
  const Scratch carried = workspace.add(unit_bytes);
  const Scratch bias_sums = workspace.add(bias_parts * unit_bytes);

  const auto enqueue = [=](const Operands& operands) {
    const auto multiply = [&](const Gemm& gemm, const void* a, const void* b, void* y) {
      gemm.enqueue({.a = a, .b = b, .y = y, .workspace = for_products.at(operands)});
    };
    CellGradArguments cell{.at = first_step(layer, operands, operands.in(reserve)),
                           .d_sequence = input_of(node, operands, d_sequence),
                           .d_last = input_of(node, operands, d_last),
                           .through_product = through_product.at<float>(operands),
                           .carried = carried.at<float>(operands),
                           .bias_sums = bias_sums.at<float>(operands),
                           .d_from_input = {d_from_input.at(operands), layer.type},
                           .d_from_state = {d_from_state.at(operands), layer.type},
                           .states_before = {states_before.at(operands), layer.type}};
    layer.clear(cell.bias_sums, bias_parts * unit_bytes);
    for (cell.at.step = layer.time - 1; cell.at.step >= 0; --cell.at.step) {
      layer.context.launch_over(retreat_cell, layer.rows * layer.hidden, cell);
      if (cell.at.step == 0) break;
      multiply(to_state, d_from_state.at<std::byte>(operands) + cell.at.step * step_bytes,
               operands.inputs[weight_hh], through_product.at(operands));
    }

    layer.context.launch_over(total_biases, bias_parts * layer.hidden,
                              {cell.at.is_lstm, layer.rows, layer.hidden, cell.bias_sums,
                               output_of(node, operands, bias_ih), output_of(node, operands, bias_hh)});
    if (to_weight_hh)
      multiply(*to_weight_hh, cell.d_from_state.data, cell.states_before.data, operands.outputs[weight_hh]);
    if (to_weight_ih) {
      layer.reorder(order_by_step, operands, layer.features, operands.inputs[x], inputs.at(operands));
      multiply(*to_weight_ih, cell.d_from_input.data, inputs.at(operands), operands.outputs[weight_ih]);
    }
    if (to_input) {
      multiply(*to_input, cell.d_from_input.data, operands.inputs[weight_ih], inputs.at(operands));
      layer.reorder(order_by_row, operands, layer.features, operands.outputs[x], inputs.at(operands));
    }
  };
  return {"stepwise", workspace.bytes(), enqueue};
}

}  // namespace plumb::cuda
