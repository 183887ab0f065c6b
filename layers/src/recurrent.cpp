#include "plumb/layers/recurrent.h"

#include <cmath>
#include <fmt/format.h>

#include "plumb/layers/init.h"

namespace plumb {
namespace {

Tensor join_directions(const Tensors& results) {
  return results.size() == 1 ? results[0] : concat(results, results[0].shape().rank() - 1);
}

/// One direction's part of h or c. An undefined state stays so.
Tensor direction_of(const Tensor& state, int64_t direction, const Shape& wanted) {
  if (!state.defined()) return state;
  if (state.shape() != wanted) {
    throw InputError(fmt::format("a recurrent layer's state must be [directions, N, hidden], here {}, not {}",
                                 wanted.text(), state.shape().text()));
  }
  return select(state, 0, direction);
}

Tensor stack_directions(const Tensors& states) {
  if (!states[0].defined()) return {};
  return states.size() == 1 ? unsqueeze(states[0], 0) : stack(states, 0);
}

}  // namespace

template <Cell cell>
RecurrentLayer<cell>::RecurrentLayer(int64_t features, int64_t hidden, const RecurrentOptions& options,
                                     Random& random)
    : output_(options.output) {
  const int64_t gates = Shape{gate_count(cell), hidden}.count();
  const double bound = 1 / std::sqrt(static_cast<double>(hidden));
  for (int direction = 0; direction < (options.bidirectional ? 2 : 1); ++direction) {
    const auto draw = [&](std::string_view name, const Shape& shape) {
      return add_parameter(fmt::format("{}_l0{}", name, direction == 1 ? "_reverse" : ""),
                           random_uniform(shape, bound, random));
    };
    directions_.push_back({draw("weight_ih", {gates, features}), draw("weight_hh", {gates, hidden}),
                           draw("bias_ih", {gates}), draw("bias_hh", {gates})});
  }
}

template <Cell cell>
Tensor RecurrentLayer<cell>::forward(const Tensor& x, const Context& context) const {
  Tensors results;
  for (const RecurrentWeights& weights : directions_) {
    const RecurrentResult result = recurrent(cell, x, weights, context.lengths, /*reverse=*/!results.empty());
    results.push_back(output_ == RecurrentOutput::last ? result.last : result.sequence);
  }
  return join_directions(results);
}

template <Cell cell>
OutputAndState RecurrentLayer<cell>::operator()(const TensorArg& x, const RecurrentState& initial,
                                                const Context& context) const {
  const ModuleScope named = scope();
  if (x.shape().rank() != 3)
    throw InputError(
        fmt::format("a recurrent layer's input must be [N, T, features], not {}", x.type().text()));
  const Shape shape = state_shape(x.shape()[0]);
  Tensors outputs, last_h, last_c;
  for (int64_t direction = 0; direction < shape[0]; ++direction) {
    const RecurrentState start{direction_of(initial.h, direction, shape),
                               direction_of(initial.c, direction, shape)};
    const auto [sequence, last] =
        recurrent_from(cell, x, start, directions_[direction], context.lengths, /*reverse=*/direction == 1);
    outputs.push_back(output_ == RecurrentOutput::last ? last.h : sequence);
    last_h.push_back(last.h);
    last_c.push_back(last.c);
  }
  return {join_directions(outputs), {stack_directions(last_h), stack_directions(last_c)}};
}

template <Cell cell>
RecurrentState RecurrentLayer<cell>::zero_state(int64_t rows) const {
  const Shape shape = state_shape(rows);
  return {Tensor::zeros(shape), cell == Cell::lstm ? Tensor::zeros(shape) : Tensor()};
}

template <Cell cell>
Shape RecurrentLayer<cell>::state_shape(int64_t rows) const {
  return {std::ssize(directions_), rows, directions_[0].weight_hh.shape()[1]};
}

template class RecurrentLayer<Cell::lstm>;
template class RecurrentLayer<Cell::gru>;

}  // namespace plumb
