#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "plumb/core/compile.h"
#include "plumb/data/sample.h"
#include "plumb/layers/module.h"
#include "plumb/optim/optimizer.h"

namespace plumb {

class RowShare;

/// A mean, such as cross_entropy or mse. In a mean over several batches, each counts by its rows, or by the
/// total weight of its labels if the loss is made from cross_entropy's mean. An empty one stands for the
/// model's OwnLoss.
using LossFunction = std::function<Tensor(const TensorArg& output, const Tensor& target)>;

/// An input, a target, lengths and any other inputs, in a list that allocates nothing.
class StepInputs {
 public:
  /// Throws InputError for more than SampleFormat::max_inputs inputs.
  explicit StepInputs(const Batch& batch);

  const Tensor* begin() const { return tensors_.data(); }
  const Tensor* end() const { return begin() + size_; }
  const Tensor* data() const { return begin(); }
  size_t size() const { return size_; }
  const Tensor& operator[](size_t index) const { return tensors_[index]; }

 private:
  std::array<Tensor, SampleFormat::max_inputs + 2> tensors_;
  size_t size_;
};

/// A batch as the inputs of the steps below, for Step::plan() and Step::profile().
inline StepInputs step_inputs(const Batch& batch) { return StepInputs(batch); }
/// Their types, for a batch of that format with no lengths.
Types step_input_types(const SampleFormat& format, int64_t rows);

/// Forward pass in training mode, backward pass and update, compiled as one step.
class TrainingStep : public Step {
 public:
  /// Places in the list of results. Only a step from with_details() has more than the loss.
  enum Result : uint8_t { loss, output, first_gradient };

  TrainingStep(std::shared_ptr<Device> device, Layer model, LossFunction loss_function, Optimizer optimizer,
               const CompileOptions& options = {});

  /// A step on the same model and optimiser that also returns the model's output and, before clipping, the
  /// gradient of each of the optimiser's parameters. Calls to the two may be mixed.
  TrainingStep with_details() const;
  /// Likewise, one that takes this rank's rows of a batch. Its loss, gradients and update are those of the
  /// whole batch. DataParallel uses it.
  TrainingStep on_share(std::shared_ptr<RowShare> share) const;

  /// See Step::run() for how long the results last.
  const Tensors& operator()(const Batch& batch, const CallSite& site = PLUMB_CALLER);

  /// The step for inputs of these types, as step_inputs() orders them. It chooses no kernel and runs nothing.
  Graph graph(const Types& inputs) const;
  /// Those of a step on such a batch, from its graph().
  double flops(const Batch& batch) const;

  /// The loss of every sample since reset_loss_sum(), but for those of skipped steps. It is added up on the
  /// device, which is waited for when it is read, and once in 1,024 steps.
  /// Where batches count by their labels, it is the mean so weighted times the samples.
  double loss_sum() const;
  /// False if every label of those samples was ignored, which makes loss_sum() NaN.
  bool has_loss() const;
  /// The samples that loss_sum() leaves out.
  int64_t skipped_samples() const;
  void reset_loss_sum();

  /// All that it carries from step to step: `model.NAME`, `optimizer.NAME`, `generator.N`, `loss_sum`,
  /// `earlier_loss`, `by_labels.NAME` and `skipped_samples`. The values are shared, so write or clone them
  /// before the next step.
  TensorMap state() const;
  /// Overwrites them with those of a step that was made alike, but for the order of the optimiser's
  /// parameters. 16-bit ones may be given as float32. Throws InputError, having changed nothing, if one is
  /// missing or unknown or has another shape or type.
  void load_state(const TensorMap& saved);

  const Layer& model() const;
  const Optimizer& optimizer() const;

 private:
  struct Parts;
  TrainingStep(const std::shared_ptr<const Parts>& parts, bool details);

  std::shared_ptr<const Parts> parts_;
  bool details_;
};

/// A forward pass in evaluation mode, which changes nothing.
class EvaluationStep : public Step {
 public:
  /// Places in the list of results. A batch that lacks a target for the loss gives only the output. There is
  /// a `loss_weight` if the batch counts by its labels; see LossFunction. Only an OwnLoss gives `classes`,
  /// and the `loss_weight` before them may be undefined.
  enum Result : uint8_t { output, loss, loss_weight, classes };

  EvaluationStep(std::shared_ptr<Device> device, Layer model, const LossFunction& loss_function,
                 const CompileOptions& options = {});

  /// See Step::run() for how long the results last.
  const Tensors& operator()(const Batch& batch, const CallSite& /*site*/ = PLUMB_CALLER) {
    return run(step_inputs(batch));
  }

  /// The ignore_index of the loss's cross_entropy, once the step has met a batch with targets.
  std::optional<int64_t> ignored_label() const { return *ignored_label_; }
  bool has_own_loss() const { return has_own_loss_; }

 private:
  using SharedLabel = std::shared_ptr<std::optional<int64_t>>;
  EvaluationStep(std::shared_ptr<Device> device, Layer model, const LossFunction& loss_function,
                 const CompileOptions& options, const SharedLabel& ignored_label);

  SharedLabel ignored_label_;
  bool has_own_loss_;
};

}  // namespace plumb
