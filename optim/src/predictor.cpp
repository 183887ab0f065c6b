#include "plumb/optim/predictor.h"

#include <mutex>

#include "plumb/kernels/devices.h"
#include "plumb/optim/steps.h"

namespace plumb {

/// A step for each caller at work. Each has its own activations.
class Predictor::Pool {
 public:
  Pool(Layer model, PredictorOptions options) : model_(std::move(model)), options_(std::move(options)) {
    if (!options_.make_device) options_.make_device = [] { return cpu_device({.threads = 1}); };
    idle_.push_back(make_step());
    memory_ = idle_[0]->device().memory();
    // Now, since two first steps would race to move them.
    for (const auto& [name, tensor] : model_.state_dict()) tensor.storage()->move_to(memory_);
  }

  std::unique_ptr<EvaluationStep> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(make_step());
    std::unique_ptr<EvaluationStep> step = std::move(idle_.back());
    idle_.pop_back();
    if (step->device().memory() != memory_)
      throw InputError("a predictor's devices must all have the same memory: the host's, or one GPU's");
    return step;
  }

  void give_back(std::unique_ptr<EvaluationStep> step) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(step));
  }

 private:
  std::unique_ptr<EvaluationStep> make_step() const {
    return std::make_unique<EvaluationStep>(options_.make_device(), model_, nullptr,
                                            CompileOptions{.precision = options_.precision});
  }

  Layer model_;
  PredictorOptions options_;
  std::shared_ptr<Memory> memory_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<EvaluationStep>> idle_;
};

Predictor::Predictor(Layer model, PredictorOptions options)
    : pool_(std::make_shared<Pool>(std::move(model), std::move(options))) {}

Tensor Predictor::operator()(const TensorArg& input, const Tensor& lengths) const {
  std::unique_ptr<EvaluationStep> step = pool_->take();
  Tensor output = (*step)({.input = input, .lengths = lengths})[EvaluationStep::output].clone();
  pool_->give_back(std::move(step));
  return output;
}

}  // namespace plumb
