#include "plumb/layers/recurrent.h"

#include <cmath>
#include <fmt/format.h>

#include "plumb/layers/init.h"

namespace plumb {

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
  return results.size() == 1 ? results[0] : concat(results, results[0].shape().rank() - 1);
}

template class RecurrentLayer<Cell::lstm>;
template class RecurrentLayer<Cell::gru>;

}  // namespace plumb
