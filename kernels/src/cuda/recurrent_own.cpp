#include <optional>

#include "cuda/code/persistent.h"
#include "cuda/gemm.h"
#include "cuda/recurrent_layer.h"
#include "workspace.h"

namespace plumb::cuda {
namespace {

using enum ops::Recurrence::Input;

Cells cells_of(const RecurrentLayer& layer, const Operands& operands, float* kept) {
  float* const inner = kept + layer.tokens() * layer.gates;
  return {.sequences = layer.sequences(operands),
          .is_lstm = layer.cell == Cell::lstm,
          .hidden = layer.hidden,
          .reserve = {kept, inner, inner + layer.tokens() * layer.hidden}};
}

CellStates initial_states(const Node& node, const Operands& operands) {
  return {input_of(node, operands, initial_h), input_of(node, operands, initial_c)};
}

OnChip on_chip(const RecurrentLayer& layer) {
  return {static_cast<int>(gate_count(layer.cell)), static_cast<int>(layer.hidden),
          Packing::of(layer.type).width};
}

/// Returns the function that enqueues one of the two persistent kernels.
template <class CellsAt>
auto persistent(const RecurrentLayer& layer, const Packings<PersistentArguments<CellsAt>>& kernel) {
  return [layer, entry = kernel.of(Packing::of(layer.type))](const CellsAt& cells, const Operands& operands) {
    const Context& context = layer.context;
    const OnChip layout = on_chip(layer);
    auto sized = entry;
    sized.threads = layout.threads();
    // Each block reads all the weights, so there are no more than run at once.
    const int64_t resident = int64_t{context.multiprocessors} * (OnChip::most_threads / layout.threads());
    context.launch(sized, std::min(layer.rows, resident), {cells, operands.inputs[weight_hh]},
                   layout.shared_bytes());
  };
}

/// Layers of all sizes share a kernel, so it gets the most there is.
template <class Arguments>
void allow_shared_memory(const RecurrentLayer& layer, const Packings<Arguments>& kernel) {
  layer.context.allow_shared_memory(kernel.of(Packing::of(layer.type)), layer.context.shared_bytes);
}

const char* kernel_name(Stepping stepping) {
  return stepping == Stepping::persistent ? "persistent" : "stepwise";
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

bool fits_on_chip(const RecurrentLayer& layer) {
  return layer.gates <= OnChip::most_threads &&
         static_cast<size_t>(on_chip(layer).shared_bytes()) <= layer.context.shared_bytes;
}

Kernel own_forward(const RecurrentLayer& layer, const Node& node, Stepping stepping) {
  Products products(layer);
  const Gemm of_input =
      products.add({.m = layer.tokens(), .n = layer.gates, .k = layer.features, .transpose_b = true});
  std::optional<Gemm> of_state;
  if (stepping == Stepping::stepwise) {
    of_state = products.add({.m = layer.rows, .n = layer.gates, .k = layer.hidden, .transpose_b = true});
  } else {
    allow_shared_memory(layer, advance_sequences);
  }

  Workspace workspace;
  const Scratch for_products = workspace.add(products.workspace_bytes());
  const Scratch inputs = workspace.add(layer.bytes(layer.tokens() * layer.features));
  const size_t state_bytes = layer.bytes(layer.rows * layer.hidden);
  const Scratch state = workspace.add(state_bytes);
  const Scratch from_state = workspace.add(layer.rows * layer.gates * sizeof(float));

  const auto step_by_step = [=](const CellOperands& cells, const Operands& operands) {
    CellArguments cell{cells, 0, from_state.at<float>(operands), {state.at(operands), layer.type}};
    if (cells.initial.h.data != nullptr) {
      layer.context.copy(state.at(operands), cells.initial.h.data, state_bytes);
    } else {
      layer.context.clear(state.at(operands), state_bytes);
    }
    for (; cell.step < layer.time; ++cell.step) {
      of_state->enqueue({.a = state.at(operands),
                         .b = operands.inputs[weight_hh],
                         .y = from_state.at(operands),
                         .workspace = for_products.at(operands)});
      layer.context.launch_over(advance_cell, layer.rows * layer.hidden, cell);
    }
  };
  const auto enqueue = [=, at_once = persistent(layer, advance_sequences)](const Operands& operands) {
    const CellOperands cells{
        .cells = cells_of(layer, operands, operands.out(ops::Recurrent::private_output)),
        .bias_ih = input_of(node, operands, bias_ih),
        .bias_hh = input_of(node, operands, bias_hh),
        .initial = initial_states(node, operands),
        .sequence = output_if_read(node, operands, 0),
        .last = {output_if_read(node, operands, 1), output_if_read(node, operands, ops::Recurrent::last_c)}};
    layer.reorder(order_by_step, operands, layer.features, operands.inputs[x], inputs.at(operands));
    of_input.enqueue({.a = inputs.at(operands),
                      .b = operands.inputs[weight_ih],
                      .y = cells.cells.reserve.gates,
                      .workspace = for_products.at(operands)});
    of_state ? step_by_step(cells, operands) : at_once(cells, operands);
  };
  // The input is reordered, and the gates are read and then written with the rest of the reserve.
  const size_t moved = 2 * node.inputs[x].bytes() +
                       sizeof(float) * layer.tokens() * 2 * (layer.gates + layer.hidden) +
                       (node.outputs[0].unread ? 0 : node.outputs[0].bytes());
  return {kernel_name(stepping), workspace.bytes(), enqueue, moved};
}

Kernel own_gradient(const RecurrentLayer& layer, const Node& node, Stepping stepping) {
  const size_t step_bytes = layer.bytes(layer.rows * layer.gates);
  Products products(layer);
  std::optional<Gemm> to_state;
  if (stepping == Stepping::stepwise) {
    to_state = products.add({.m = layer.rows,
                             .n = layer.hidden,
                             .k = layer.gates,
                             .a_alignment = static_cast<int64_t>(step_bytes)});
  } else {
    allow_shared_memory(layer, retreat_sequences);
  }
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

  const auto step_by_step = [=](const CellGradOperands& cells, const Operands& operands) {
    CellGradArguments cell{cells, layer.time - 1, through_product.at<float>(operands),
                           carried.at<float>(operands)};
    layer.context.clear(cell.bias_sums, bias_parts * unit_bytes);
    for (; cell.step >= 0; --cell.step) {
      layer.context.launch_over(retreat_cell, layer.rows * layer.hidden, cell);
      if (cell.step == 0 && cells.d_initial.h.data == nullptr) break;
      to_state->enqueue({.a = d_from_state.at(operands) + cell.step * step_bytes,
                         .b = operands.inputs[weight_hh],
                         .y = through_product.at(operands),
                         .workspace = for_products.at(operands)});
    }
    if (cells.d_initial.h.data != nullptr || cells.d_initial.c.data != nullptr)
      layer.context.launch_over(retreat_to_start, layer.rows * layer.hidden, cell);
  };
  const auto enqueue = [=, at_once = persistent(layer, retreat_sequences)](const Operands& operands) {
    const auto multiply = [&](const Gemm& gemm, const void* a, const void* b, void* y) {
      gemm.enqueue({.a = a, .b = b, .y = y, .workspace = for_products.at(operands)});
    };
    const CellGradOperands cells{
        .cells = cells_of(layer, operands, operands.in(reserve)),
        .d_sequence = input_of(node, operands, d_sequence),
        .initial = initial_states(node, operands),
        .d_last = {input_of(node, operands, d_last), input_of(node, operands, d_last_c)},
        .d_initial = {output_if_read(node, operands, initial_h), output_if_read(node, operands, initial_c)},
        .bias_sums = bias_sums.at<float>(operands),
        .d_from_input = {d_from_input.at(operands), layer.type},
        .d_from_state = {d_from_state.at(operands), layer.type},
        .states_before = {states_before.at(operands), layer.type}};
    to_state ? step_by_step(cells, operands) : at_once(cells, operands);

    layer.context.launch_over(total_biases, bias_parts * layer.hidden,
                              {cells.cells.is_lstm, layer.rows, layer.hidden, cells.bias_sums,
                               output_of(node, operands, bias_ih), output_of(node, operands, bias_hh)});
    if (to_weight_hh)
      multiply(*to_weight_hh, cells.d_from_state.data, cells.states_before.data, operands.outputs[weight_hh]);
    if (to_weight_ih) {
      layer.reorder(order_by_step, operands, layer.features, operands.inputs[x], inputs.at(operands));
      multiply(*to_weight_ih, cells.d_from_input.data, inputs.at(operands), operands.outputs[weight_ih]);
    }
    if (to_input) {
      multiply(*to_input, cells.d_from_input.data, operands.inputs[weight_ih], inputs.at(operands));
      layer.reorder(order_by_row, operands, layer.features, operands.outputs[x], inputs.at(operands));
    }
  };
  // The reserve is read, the products' operands are written, and the input and its gradient are reordered.
  const size_t moved =
      sizeof(float) * layer.tokens() * (layer.gates + 2 * layer.hidden) +
      layer.time * step_bytes * (layer.cell == Cell::lstm ? 1 : 2) +
      layer.bytes(layer.tokens() * layer.hidden) * (node.inputs[d_sequence].present() ? 2 : 1) +
      2 * node.inputs[x].bytes() * ((to_weight_ih ? 1 : 0) + (to_input ? 1 : 0));
  return {kernel_name(stepping), workspace.bytes(), enqueue, moved};
}

}  // namespace plumb::cuda
