#include "plumb/optim/predictor.h"

#include <mutex>

#include "plumb/kernels/devices.h"

namespace plumb {

/// A step for each caller at work. Each has its own activations.
class Predictor::Pool {
 public:
  Pool(StepFunction function, PredictorOptions options)
      : function_(std::move(function)), options_(std::move(options)) {
    if (!options_.make_device) options_.make_device = [] { return cpu_device({.threads = 1}); };
    idle_.push_back(make_step());
    memory_ = idle_[0]->device().memory();
  }

  /// Plans for these inputs, and moves the weights, which two first steps would otherwise race to do.
  void prepare(Step& step, const Tensors& inputs) {
    const Graph& graph = step.plan(inputs).graph;
    const std::scoped_lock lock(mutex_);
    for (const State& state : graph.states) state.tensor.storage()->move_to(memory_);
  }

  std::unique_ptr<Step> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(make_step());
    std::unique_ptr<Step> step = std::move(idle_.back());
    idle_.pop_back();
    if (step->device().memory() != memory_)
      throw InputError("a predictor's devices must all have the same memory: the host's, or one GPU's");
    return step;
  }

  void give_back(std::unique_ptr<Step> step) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(step));
  }

 private:
  std::unique_ptr<Step> make_step() const {
    return std::make_unique<Step>(options_.make_device(), function_,
                                  CompileOptions{.precision = options_.precision});
  }

  StepFunction function_;
  PredictorOptions options_;
  std::shared_ptr<Memory> memory_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Step>> idle_;
};

Predictor::Predictor(Layer model, PredictorOptions options)
    : Predictor(
          [model = std::move(model)](const Tensors& in) {
            if (in.empty() || in.size() > 2)
              throw InputError(
                  "a module takes one input, and perhaps lengths; make the predictor from a function");
            return Tensors{model(in[0], {.mode = Mode::eval, .lengths = in.size() > 1 ? in[1] : Tensor()})};
          },
          std::move(options)) {}

Predictor::Predictor(StepFunction function, PredictorOptions options)
    : pool_(std::make_shared<Pool>(std::move(function), std::move(options))) {}

Tensor Predictor::operator()(const TensorArg& input, const Tensor& lengths) const {
  return run(lengths.defined() ? Tensors{input, lengths} : Tensors{input}).at(0);
}

Tensors Predictor::run(const Tensors& inputs, const CallSite& /*site*/) const {
  std::unique_ptr<Step> step = pool_->take();
  pool_->prepare(*step, inputs);
  Tensors results;
  for (const Tensor& result : step->run(inputs))
    results.push_back(result.defined() ? result.clone() : Tensor());
  pool_->give_back(std::move(step));
  return results;
}

}  // namespace plumb
