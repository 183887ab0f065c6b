#pragma once

#include <functional>
#include <memory>

#include "plumb/core/compile.h"
#include "plumb/layers/module.h"

namespace plumb {

struct PredictorOptions {
  /// Called for each caller that finds all earlier devices busy. By default, a CPU device with one thread.
  /// All must have the same memory: the host's, or one GPU's.
  std::function<std::shared_ptr<Device>()> make_device{};
  Precision precision = Precision::fp32;
};

/// A model's forward pass in evaluation mode, which any number of threads may call at once. They share the
/// weights, which nothing may change meanwhile.
class Predictor {
 public:
  explicit Predictor(Layer model, PredictorOptions options = {});
  /// For a model with several inputs or results. `function` must change no tensor.
  explicit Predictor(StepFunction function, PredictorOptions options = {});

  /// The result is on the host, and is the caller's to keep.
  Tensor operator()(const TensorArg& input, const Tensor& lengths = {}) const;
  /// For a predictor that was made from a function. The results are likewise.
  Tensors run(const Tensors& inputs, const CallSite& site = PLUMB_CALLER) const;

 private:
  class Pool;
  std::shared_ptr<Pool> pool_;
};

}  // namespace plumb
