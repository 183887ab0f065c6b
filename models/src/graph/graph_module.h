#pragma once

#include "plumb/layers/module.h"
#include "plumb/models/imported.h"

namespace plumb::graph {

/// Replays the calls of a graph file. It has its own loss.
class GraphModule : public Module {
 public:
  /// Reads the weights and constants beside the file. Throws InputError, naming the file, unless they fit.
  GraphModule(std::shared_ptr<const ImportedModel> model, bool random_ops, uint64_t seed);

 private:
  Tensor forward(const Tensor& x, const Context& context) const override;
  TensorMap given_values(const Tensor& x, const Context& context) const;

  std::shared_ptr<const ImportedModel> model_;
  /// By their first names.
  TensorMap tensors_;
  /// Evaluation has its own, so that it changes nothing that training sees.
  Tensor training_generator_, evaluation_generator_;
};

}  // namespace plumb::graph
