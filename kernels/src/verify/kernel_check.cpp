#include <algorithm>

#include "plumb/core/ops/recurrent.h"
#include "plumb/kernels/verify.h"
#include "verify/draw_inputs.h"
#include "verify/node_check.h"
#include "verify/repeated_rows.h"
#include "verify/sampled_product.h"

namespace plumb {

using namespace verify;

struct KernelCheck::Parts {
  Parts(Memory& memory, NodeInputs given)
      : sample(SampledProduct::of(given, layer_tolerance)),
        run(sample ? NodeRun{std::move(given)} : run_on_repeated_rows(std::move(given))),
        whole(run, layer_tolerance),
        bench(memory) {
    bench.load(run);
  }

  std::optional<SampledProduct> sample;
  /// With a sample it has no results, and `whole` sees only to the guards and inputs.
  NodeRun run;
  NodeCheck whole;
  Bench bench;
};

KernelCheck::KernelCheck(const Node& node, Memory& memory)
    : parts_(std::make_unique<Parts>(memory, draw_inputs(node))) {}

KernelCheck::~KernelCheck() = default;

bool KernelCheck::is_sampled() const { return parts_->sample.has_value(); }

void KernelCheck::restore_operands() const { parts_->bench.fill(); }

CheckedKernel KernelCheck::judge(Device& device, const Kernel& kernel) const {
  auto& [sample, run, whole, bench] = *parts_;
  Tensor reserve;
  if (run.node.op.is<ops::RecurrentGrad>()) {
    const Node forward = forward_of(run.node);
    reserve = reserve_from(device, kernel.maker ? kernel.maker(forward) : device.choose(forward), run);
  }
  const auto own = std::make_shared<Bench>(*device.memory());
  own->load({{run.node.op, {}, {}}, {reserve}});
  CheckedKernel checked{.operands = bench.operands(), .buffers = own};
  checked.operands.workspace = own->operands(kernel.workspace_bytes).workspace;
  if (reserve.defined()) checked.operands.inputs[ops::Recurrence::reserve] = own->operands().inputs[0];
  own->fill();
  // An earlier kernel may have written anywhere.
  bench.spoil();

  try {
    bench.run(device, device.record({{run.node, kernel, checked.operands}}));
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    checked.fault = error.what();
    return checked;
  }
  checked.fault = own->guards_intact() ? whole.fault_in(bench, kernel) : "it wrote outside its workspace";
  if (sample && !checked.fault)
    checked.fault = sample->fault_in(bench.read(checked.operands.outputs[0], run.node.outputs[0]));
  return checked;
}

}  // namespace plumb
