#pragma once

#include <functional>
#include <optional>

#include "plumb/data/batches.h"
#include "plumb/optim/steps.h"

namespace plumb {

struct Progress {
  /// Steps taken, and the length of the run.
  int64_t step = 0;
  int64_t total_steps = 0;
  /// The epoch of the last step, counted from 1.
  int64_t epoch = 0;
  /// Whether that step was the last of its epoch or of the run.
  bool epoch_ended = false;
  /// The mean over this epoch's samples so far; see LossFunction. NaN while all their labels are ignored.
  double loss = 0;
  /// Trained on since the run began.
  int64_t samples = 0;
  /// Of `step`, those that loss scaling skipped. Their samples count neither in `loss` nor in `samples`.
  int64_t skipped_steps = 0;
  /// Of `samples`, those of this epoch.
  int64_t epoch_samples = 0;
};

struct FitOptions {
  int64_t epochs = 1;
  /// If given, the run is this many steps, however many epochs they make.
  std::optional<int64_t> steps{};
  /// Called at the end of each epoch, and in between at most every `report_seconds`.
  std::function<void(const Progress&)> on_progress{};
  /// Asked after each of those calls. If it returns true, fit() returns.
  std::function<bool()> should_stop{};
  /// The loss is read from the device, and checked, only this often.
  double report_seconds = 0.1;
  /// Where an earlier fit() of these batches had got to. The step must have the state that it had then.
  Progress start{};

  /// Throws InputError for a run of no steps, or of more than can be counted.
  int64_t total_steps(const Batches& batches) const;
};

/// Trains, and returns the last Progress. Once each batch shape has been seen, a step allocates nothing.
/// Throws Error, naming the steps, if the loss stops being finite, or if the final weights are not finite.
/// In mixed-fp16 such steps are skipped, and it throws if that goes on at the lowest loss scale, or to the
/// end.
Progress fit(TrainingStep& step, Batches& batches, const FitOptions& options = {});

/// What takes the steps of fit().
class Stepper {
 public:
  virtual ~Stepper() = default;

  /// Holds the model, the optimiser and the sum of the loss.
  virtual TrainingStep& step() = 0;
  /// Trains on one batch, and returns its rows.
  virtual int64_t take(Batches& batches, int64_t epoch, int64_t index) = 0;
  /// Whether the run must stop after the step just taken, whatever should_stop says.
  virtual bool is_told_to_stop() const { return false; }
  /// Whether the run stops now, given what should_stop said.
  virtual bool stops(bool wish, bool /*epoch_ended*/) { return wish; }
};

/// Calls a TrainingStep, which must outlive this, on each whole batch. DataParallel extends it to several
/// ranks.
class LocalStepper : public Stepper {
 public:
  explicit LocalStepper(TrainingStep& step) : step_(step) {}

  TrainingStep& step() override { return step_; }
  int64_t take(Batches& batches, int64_t epoch, int64_t index) override;
  /// Those of the last take(): see TrainingStep::Result.
  const Tensors& results() const { return *results_; }

 protected:
  TrainingStep& step_;
  const Tensors* results_ = nullptr;
};

Progress fit(Stepper& stepper, Batches& batches, const FitOptions& options = {});

struct EvaluateOptions {
  bool keep_predictions = false;
  /// Asked after each batch. If it returns true, the result is that of the batches so far.
  std::function<bool()> should_stop{};
  /// Called with each batch and the model's output for it, which the next batch overwrites.
  std::function<void(const Batch&, const Tensor& output)> on_batch{};
};

struct Evaluation {
  int64_t samples = 0;
  /// The mean over the samples; see LossFunction. NaN if they have no targets.
  double loss = 0;
  /// When the targets are classes: the share of samples whose first largest output is at the target, 0 to 1.
  /// Those whose label the loss ignores are left out. An imported model may have a label for each pixel or
  /// token, and it is then the share of those.
  std::optional<double> accuracy{};
  /// With keep_predictions: float32 [samples, ...], the model's output for each sample in the batches' order.
  Tensor outputs{};
  /// With keep_predictions, when the targets are classes: int64, the class predicted for each label.
  Tensor classes{};
  /// The divisors of `loss` and of `accuracy`, for putting several evaluations together.
  double loss_weight = 0;
  int64_t labelled_samples = 0;
};

/// The classes that an accuracy counts as right. A target of probabilities gives 1 where it is above a half.
std::vector<int64_t> labels_of(const Tensor& target);

/// Scores one epoch of `batches`, which must have targets unless the predictions are kept or watched.
Evaluation evaluate(EvaluationStep& step, Batches& batches, const EvaluateOptions& options = {});

}  // namespace plumb
