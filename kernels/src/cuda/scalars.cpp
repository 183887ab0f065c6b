#include "cuda/code/scalars.h"

#include <utility>

#include "cuda/kernels.h"
#include "fused_ops.h"
#include "plumb/core/ops/movement.h"

namespace plumb::cuda {
namespace {

ScalarArguments::Task task_of(const Node& node, const Operands& at) {
  using Task = ScalarArguments::Task;
  const auto* op = node.op.as<ops::Accumulate>();
  if (op == nullptr) return {Task::draw_key, at.inputs[0], at.outputs[0], 0};
  return {node.inputs[0].dtype == DType::int64 ? Task::count : Task::total, at.inputs[0], at.inputs[1],
          op->factor};
}

}  // namespace

bool is_scalar_work(const Node& node) { return node.op.is<ops::Accumulate, ops::DrawKey, ops::BeginStep>(); }

std::vector<Kernel> scalar_kernels(const Node& node, const Context& context) {
  if (!is_scalar_work(node) && !node.op.is<ops::Group>()) return {};
  return {{"scalars", 0,
           [context, group = is_scalar_work(node) ? ops::Group::of({node}) : node](const Operands& at) {
             ScalarArguments arguments{};
             for (const ops::Group::Member& member : group.op.as<ops::Group>()->members) {
               const auto* begin = member.op.as<ops::BeginStep>();
               const bool is_full = begin != nullptr ? arguments.begin_step.steps != nullptr
                                                     : arguments.size == ScalarArguments::capacity;
               if (is_full) context.launch(update_scalars, 1, std::exchange(arguments, {}));
               if (begin != nullptr) {
                 arguments.begin_step = StepScalars::of(*begin, member.of(at));
               } else {
                 arguments.tasks[arguments.size++] = task_of(member.of(group), member.of(at));
               }
             }
             context.launch(update_scalars, 1, arguments);
           }}};
}

}  // namespace plumb::cuda
