#pragma once

#include <array>
#include <functional>
#include <optional>
#include <variant>

#include "plumb/core/ops/update.h"
#include "plumb/core/tensor_file.h"

// The options have PyTorch's names, defaults and meanings.

namespace plumb {

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct RmsPropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  bool maximize = false;
};

using OptimizerOptions = std::variant<AdamOptions, AdamWOptions, SgdOptions, RmsPropOptions>;

/// What can be added to any optimiser.
struct UpdateOptions {
  Schedule schedule{};
  /// Scales the gradients down so that their joint L2 norm is at most this, as clip_grad_norm_ does.
  std::optional<double> clip_norm{};
};

/// These throw InputError, naming the option that is out of range.
void validate(const OptimizerOptions& options);
void validate(const UpdateOptions& options);

/// Where dynamic loss scaling has got to. Only steps in mixed-fp16 use it.
struct LossScale {
  double scale = loss_scaling::initial;
  /// Steps whose gradients were not finite. They changed no weight, moment or step count.
  int64_t skipped_steps = 0;
  /// Whether one of them had the lowest scale, so that scaling was not the cause.
  bool exhausted = false;
};

/// Parameters with a rate or a weight decay of their own.
struct ParameterGroup {
  Tensors parameters;
  /// Multiplies the optimiser's rate, so the group follows the schedule and set_rate() too.
  double lr_scale = 1;
  /// In place of the optimiser's.
  std::optional<double> weight_decay{};
};

/// What an optimiser trains: `model.parameters()`, or `{{.parameters = ...}, {.parameters = ...}}`.
struct ParameterGroups {
  // NOLINTBEGIN(google-explicit-constructor)
  ParameterGroups(Tensors parameters) : list{{std::move(parameters)}} {}
  ParameterGroups(std::initializer_list<Tensor> parameters) : ParameterGroups(Tensors(parameters)) {}
  ParameterGroups(std::vector<ParameterGroup> groups) : list(std::move(groups)) {}
  ParameterGroups(std::initializer_list<ParameterGroup> groups) : list(groups) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<ParameterGroup> list;
};

class Cohorts;
class ParameterNotes;

/// Updates parameters in place. Its moments, rate and step count are tensors, so they move on at each replay
/// of a compiled step. Copies share them.
///
/// As in PyTorch, a step leaves out a parameter that has no gradient: it does not decay, and its moments and
/// its own count of steps stand still. When a step is traced that leaves out others than those before it,
/// they are traced again at their next call.
class Optimizer {
 public:
  /// Throws InputError for a bad option, or unless `parameters` are one or more distinct floating-point
  /// tensors.
  Optimizer(const ParameterGroups& parameters, const OptimizerOptions& options,
            const UpdateOptions& update = {}, const CallSite& site = PLUMB_CALLER);

  /// One step down the gradients of `loss`, which it returns as they were before clipping. Call it inside
  /// compile(). In mixed-fp16 it scales the loss, and skips a step that overflows; what it returns is
  /// unscaled. If there is a `combine`, it takes the gradients and gives those to step with.
  Tensors minimize(const TensorArg& loss, const std::function<Tensors(Tensors)>& combine = {}) const;
  /// Adds the gradients of `loss` to those that step() will use, as backward() does. Call it inside
  /// compile().
  void accumulate(const TensorArg& loss) const;
  /// One step with the sum of the accumulated gradients, and then zero_grad(). If there are none, no step is
  /// taken. Compile it on the same device.
  void step(const CallSite& site = PLUMB_CALLER) const;
  /// Drops the accumulated gradients, inside or outside compile().
  void zero_grad(const CallSite& site = PLUMB_CALLER) const;
  /// One step with a gradient for each parameter, or an undefined tensor to leave it out, inside or outside
  /// compile(). It scales nothing.
  void apply(const Tensors& gradients, const CallSite& site = PLUMB_CALLER) const;
  /// After minimize(), in the same step: the scalar `value`, or 0 if the step is skipped.
  Tensor unless_skipped(const Tensor& value) const;

  /// Group by group.
  const Tensors& parameters() const { return parameters_; }
  /// Whether the loss of the last minimize() to be traced depends on that one of parameters().
  bool has_gradient(size_t index) const { return index < reached_->size() && (*reached_)[index]; }

  /// Sets the rate that the schedule multiplies, for the steps that follow. Call it outside compile().
  void set_rate(double lr) const;
  /// The rate of the next step, schedule included.
  double rate() const;
  /// Skipped steps do not count.
  int64_t steps_taken() const;
  /// Waits for the device.
  LossScale loss_scale() const;
  /// All that it carries from step to step, accumulated gradients included, for load_state(). The values are
  /// shared, so write or clone them before the next step. `names` says what the parameters are called: the
  /// model's state_dict(), or `{{"a", a}, {"b", b}}`. Those that it lacks go by their order.
  TensorMap state(const TensorMap& names) const;
  /// The same by the order of the parameters. Its names and types never vary, so writing a saved one into it
  /// restores that too. If the weights then show that the order was another, the next step to be traced, or
  /// taken outside compile(), throws InputError.
  TensorMap state() const;
  /// Gives each parameter what was saved under its name, or in its place if the state has no names. Throws
  /// InputError, having changed nothing, if the state is of other parameters or of another kind of optimiser.
  void load_state(const TensorMap& saved, const TensorMap& names = {},
                  const CallSite& site = PLUMB_CALLER) const;

 private:
  struct Accumulated {
    /// Made when first needed.
    Tensors sums;
    /// Whether they are multiplied by the loss scale. Unknown until some are accumulated or loaded.
    std::optional<bool> scaled;
  };
  enum class Source : uint8_t { given, accumulated };

  const Tensors& sums() const;
  TensorMap scalars() const;
  bool has_gradients() const;
  /// Acts on the notes in state(), which the caller may have written to.
  void follow_notes() const;
  void require_saved_order() const;
  /// Both of those, before the moments or the accumulated gradients are used.
  void finish_restoring() const;
  void update(const Tensors& gradients, bool scaled, Source source) const;

  Tensors parameters_;
  ops::BeginStep begin_;
  std::shared_ptr<Cohorts> cohorts_;
  std::shared_ptr<ParameterNotes> notes_;
  Tensor steps_, base_rate_;
  Tensor loss_scale_, clean_steps_, skips_;
  std::shared_ptr<Accumulated> accumulated_ = std::make_shared<Accumulated>();
  std::shared_ptr<std::vector<bool>> reached_ = std::make_shared<std::vector<bool>>();
};

/// An Optimizer whose type says which options the braces hold: `Adam(parameters, {.lr = 1e-4})`.
template <class Options>
class OptimizerWith : public Optimizer {
 public:
  explicit OptimizerWith(const ParameterGroups& parameters, const Options& options = {},
                         const UpdateOptions& update = {}, const CallSite& site = PLUMB_CALLER)
      : Optimizer(parameters, options, update, site) {}
};
using Adam = OptimizerWith<AdamOptions>;
using AdamW = OptimizerWith<AdamWOptions>;
using SGD = OptimizerWith<SgdOptions>;
using RMSprop = OptimizerWith<RmsPropOptions>;

}  // namespace plumb
