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
  const auto known = std::ranges::find_if(programs_, [&](const auto& each) { return each->takes(inputs); });
  if (known != programs_.end()) {
    std::rotate(known, std::next(known), programs_.end());
    return *programs_.back();
  }
  Types types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  programs_.push_back(
      std::make_unique<Program>(*device_, make_plan(trace(function_, types, precision()), *device_)));
  return *programs_.back();
}

void Step::evict_programs() {
  // The last results may be the next inputs, and a short last batch should not cost a plan in every epoch.
  constexpr int64_t fewest_programs = 4;
  constexpr int64_t most_programs = 256;
  constexpr size_t most_bytes = size_t{64} << 20;
  size_t bytes = 0;
  auto first_kept = std::prev(programs_.end());
  for (; first_kept != programs_.begin() && programs_.end() - first_kept < most_programs; --first_kept) {
    bytes += (*std::prev(first_kept))->own_bytes();
    if (bytes > most_bytes && programs_.end() - first_kept >= fewest_programs) break;
  }
  if (first_kept == programs_.begin()) return;
  // The device may still be running one of them.
  device_->synchronize();
  programs_.erase(programs_.begin(), first_kept);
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
  if (!is_intact) evict_programs();
  return program;
}

const Tensors& Step::run(std::span<const Tensor> inputs) { return prepared_program(inputs).run(); }

std::vector<KernelTime> Step::profile(std::span<const Tensor> inputs) {
  return prepared_program(inputs).profile();
}

std::optional<NanSource> Step::find_nan(std::span<const Tensor> inputs) {
  std::optional<NanSource> source = prepared_program(inputs).find_nan();
  // It may have stopped half way.
  last_ = nullptr;
  return source;
}

const Plan& Step::plan(std::span<const Tensor> inputs) { return program_for(inputs).plan(); }

}  // namespace plumb
