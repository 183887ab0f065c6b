#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "plumb/core/plan.h"

namespace plumb {

struct KernelTime {
  std::string node;
  std::string kernel;
  double flops = 0;
  double seconds = 0;
  Origin origin{};
};

/// Where a NaN first appears.
struct NanSource {
  /// The node, as in a plan, after the input or state that brought the NaN if one did.
  std::string text;
  Origin origin{};
};

struct CompileOptions {
  Precision precision = Precision::fp32;
};

/// A function that is traced and planned once for each set of input types, then replayed.
///
/// Real tensors that the function uses are read, and updated, in place at every replay. Its plain C++ values
/// are fixed when it is traced. Call one Step from one thread at a time.
///
/// It keeps the plans that were used last: 4 always, and up to 256 while their constants and results come to
/// under 64 MB.
class Step {
 public:
  Step(std::shared_ptr<Device> device, StepFunction function, const CompileOptions& options = {});
  Step(Step&&) noexcept;
  Step& operator=(Step&&) noexcept;
  ~Step();

  /// An input may be undefined. The list is reused by the next call, but a Tensor copied from it keeps its
  /// values. Once warm this allocates nothing, unless the caller holds on to results of more than one earlier
  /// call.
  const Tensors& run(std::span<const Tensor> inputs);
  /// Takes one real step, and times each kernel on the device.
  std::vector<KernelTime> profile(std::span<const Tensor> inputs);
  /// Runs the step node by node until one makes a NaN, or passes on one from an input or state. It stops
  /// there, so a later update is not made; with no NaN it has taken a real step. One process only.
  std::optional<NanSource> find_nan(std::span<const Tensor> inputs);
  /// Plans for these inputs without running. The plan lasts until the step is next used with other inputs.
  const Plan& plan(std::span<const Tensor> inputs);
  Device& device() const { return *device_; }
  Precision precision() const { return options_.precision; }

 private:
  class Program;
  Program& program_for(std::span<const Tensor> inputs);
  void evict_programs();
  Program& prepared_program(std::span<const Tensor> inputs);

  std::shared_ptr<Device> device_;
  StepFunction function_;
  CompileOptions options_;
  /// The last is the one that was used last.
  std::vector<std::unique_ptr<Program>> programs_;
  /// Programs never run at the same time, so a short last batch reuses the full batch's memory.
  std::unique_ptr<Storage> arena_;
  /// The one that used the arena last.
  const Program* last_ = nullptr;
};

/// A Step that is called as its function was.
template <class Result, class... Inputs>
class Compiled : public Step {
 public:
  Compiled(std::shared_ptr<Device> device, std::function<Result(Inputs...)> function,
           const CompileOptions& options = {})
      : Step(
            std::move(device),
            [function = std::move(function)]([[maybe_unused]] const Tensors& inputs) {
              return [&]<size_t... I>(std::index_sequence<I...>) {
                if constexpr (std::is_void_v<Result>) {
                  function(inputs[I]...);
                  return Tensors{};
                } else {
                  return Tensors{function(inputs[I]...)};
                }
              }(std::index_sequence_for<Inputs...>{});
            },
            options) {}

  decltype(auto) operator()(const std::conditional_t<true, TensorArg, Inputs>&... inputs) {
    const Tensors& results = run(std::array<Tensor, sizeof...(Inputs)>{inputs...});
    if constexpr (std::is_same_v<Result, Tensor>) {
      return Tensor(results[0]);
    } else {
      return results;
    }
  }
};

/// `function` takes Tensor arguments and returns a Tensor, Tensors or nothing. Results are never 16-bit.
template <class Function>
auto compile(std::shared_ptr<Device> device, Function function, const CompileOptions& options = {}) {
  return Compiled(std::move(device), std::function(std::move(function)), options);
}

}  // namespace plumb
