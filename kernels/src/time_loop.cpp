#include "time_loop.h"

#include "plumb/core/ops/matmul.h"
#include "plumb/core/ops/plain_recurrent.h"
#include "workspace.h"

namespace plumb {

Node product_of_step(const Node& node) {
  const Value& x = node.inputs[ops::PlainRecurrence::x];
  const Value state{{{x.shape[0], x.shape[2]}, x.dtype}};
  return {ops::MatMul{.transpose_b = true}, {state, node.inputs[ops::PlainRecurrence::weight], {}}, {state}};
}

Kernel time_loop(const Node& node, Kernel product, std::function<void(const PlainStep&)> finish) {
  using In = ops::PlainRecurrence::Input;
  const ops::PlainRecurrence op = *ops::PlainRecurrence::of(node.op);
  const bool is_gradient = node.op.is<ops::PlainRecurrentGrad>();
  const int64_t rows = node.inputs[In::x].shape[0];
  const int64_t time = node.inputs[In::x].shape[1];
  const int64_t hidden = node.inputs[In::x].shape[2];
  WorkspaceLayout<float, Memory::alignment> workspace;
  const auto carried = workspace.add(rows * hidden);
  const auto products = workspace.add(rows * hidden);
  const auto for_product = workspace.add<std::byte>(product.workspace_bytes);
  // Made now, since a kernel may not allocate. A device enqueues one kernel at a time.
  const auto inner = std::make_shared<Operands>(Operands{{nullptr, nullptr, nullptr}, {nullptr}});
  return {product.name + " by steps", workspace.bytes(),
          [=, multiply = std::move(product.enqueue), finish = std::move(finish)](const Operands& at) {
            inner->inputs[0] = carried.at(at);
            inner->inputs[1] = at.inputs[In::weight];
            inner->outputs[0] = products.at(at);
            inner->workspace = for_product.at(at);
            for (int64_t step = 0; step < time; ++step) {
              if (step > 0) multiply(*inner);
              const int64_t first = (op.reverse ? time - 1 - step : step) * hidden;
              finish({.products = step > 0 ? products.at(at) : nullptr,
                      .x = at.in(In::x) + first,
                      .states = is_gradient ? at.in(In::states) + first : nullptr,
                      .y = at.out() + first,
                      .carried = carried.at(at),
                      .rows = rows,
                      .hidden = hidden,
                      .stride = time * hidden,
                      .is_relu = op.nonlinearity == Nonlinearity::relu});
            }
          }};
}

}  // namespace plumb
