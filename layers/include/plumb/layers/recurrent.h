#pragma once

#include <vector>

#include "plumb/core/functions.h"
#include "plumb/core/random.h"
#include "plumb/layers/module.h"

namespace plumb {

enum class RecurrentOutput : uint8_t {
  /// [N, hidden]: the final state, at each row's own length.
  last,
  /// [N, T, hidden], zero past each row's length.
  sequence,
};

struct RecurrentOptions {
  RecurrentOutput output = RecurrentOutput::last;
  /// Joins the results of a second pass, from each row's end, to the last axis.
  bool bidirectional = false;
};

/// One layer over [N, T, features], from a zero state unless it is given one. It takes the rows' lengths from
/// the Context.
template <Cell cell>
class RecurrentLayer : public Module {
 public:
  RecurrentLayer(int64_t features, int64_t hidden, const RecurrentOptions& options = {},
                 Random& random = default_random());

  using Module::operator();
  /// Starts from `initial`, and gives the final state too. As in PyTorch, a state is [directions, N, hidden].
  OutputAndState operator()(const TensorArg& x, const RecurrentState& initial, const Context& context) const;
  OutputAndState operator()(const TensorArg& x, const RecurrentState& initial, Mode mode) const {
    return (*this)(x, initial, Context{.mode = mode});
  }
  /// Real tensors, which a step can assign() its final state to, and so carry that to its next call.
  RecurrentState zero_state(int64_t rows) const;

 private:
  Shape state_shape(int64_t rows) const;
  Tensor forward(const Tensor& x, const Context& context) const override;

  RecurrentOutput output_;
  std::vector<RecurrentWeights> directions_;
};
using LSTM = RecurrentLayer<Cell::lstm>;
using GRU = RecurrentLayer<Cell::gru>;

}  // namespace plumb
