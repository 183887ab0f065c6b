#include "plumb/core/compile.h"

#include <algorithm>
#include <utility>

#include "check.h"
#include "program.h"
#include "trace.h"

namespace plumb {

Step::Step(std::shared_ptr<Device> device, StepFunction function, const CompileOptions& options)
    : device_(std::move(device)), function_(std::move(function)), options_(options) {
  require(device_ != nullptr, "a step needs a device");
}

Step::Step(Step&&) noexcept = default;
Step::~Step() = default;

Step& Step::operator=(Step&& other) noexcept {
  // Swapping leaves the old programs with their device, which must outlive them.
  std::swap(device_, other.device_);
  std::swap(function_, other.function_);
  std::swap(options_, other.options_);
  std::swap(programs_, other.programs_);
  std::swap(arena_, other.arena_);
  std::swap(last_, other.last_);
  return *this;
}

Step::Program& Step::program_for(std::span<const Tensor> inputs) {
  require(Trace::current() == nullptr && std::ranges::none_of(inputs, &Tensor::is_traced),
          "a compiled step takes real tensors; inside another step, call its function instead");
  for (const std::unique_ptr<Program>& program : programs_) {
    if (program->takes(inputs)) return *program;
  }
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  return *programs_.emplace_back(
      std::make_unique<Program>(*device_, make_plan(trace(function_, types, precision()), *device_)));
}

Step::Program& Step::prepared_program(std::span<const Tensor> inputs) {
  Program& program = program_for(inputs);
  if (!arena_ || arena_->bytes() < program.plan().arena.bytes) {
    // Enough for every plan so far, so that planning ahead leaves no pause for later.
    size_t bytes = 0;
    for (const std::unique_ptr<Program>& each : programs_) bytes = std::max(bytes, each->plan().arena.bytes);
    device_->synchronize();
    arena_.reset();
    last_ = nullptr;
    arena_ = std::make_unique<Storage>(device_->memory(), bytes);
  }
  // Were it to throw, neither program could rely on the arena.
  const bool is_intact = std::exchange(last_, nullptr) == &program;
  program.prepare(*arena_, is_intact, inputs);
  last_ = &program;
  return program;
}

const Tensors& Step::run(std::span<const Tensor> inputs) { return prepared_program(inputs).run(); }

std::vector<KernelTime> Step::profile(std::span<const Tensor> inputs) {
  return prepared_program(inputs).profile();
}

const Plan& Step::plan(std::span<const Tensor> inputs) { return program_for(inputs).plan(); }

}  // namespace plumb
