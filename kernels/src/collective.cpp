#include "collective.h"

#include "plumb/core/ops/collective.h"

namespace plumb {

std::optional<Kernel> collective_kernel(const Node& node, const CopyBytes& copy) {
  if (const auto* op = node.op.as<ops::StartSum>()) {
    return Kernel{"start sum", 0, [exchange = op->exchange, parts = node.inputs, copy](const Operands& at) {
                    int64_t count = 0;
                    for (size_t part = 0; part < parts.size(); count += parts[part++].shape.count())
                      copy(at.out(0) + count, at.inputs[part], parts[part].bytes());
                    exchange->start(at.out(0), at.out(1), count);
                  }};
  }
  if (const auto* op = node.op.as<ops::FinishSum>()) {
    return Kernel{"finish sum", 0, [exchange = op->exchange, parts = op->parts, copy](const Operands& at) {
                    exchange->finish(at.in(1));
                    int64_t count = 0;
                    for (size_t part = 0; part < parts.size(); count += parts[part++].shape.count())
                      copy(at.outputs[part], at.in(1) + count, parts[part].bytes());
                  }};
  }
  return std::nullopt;
}

void advance_sums_between(std::vector<Launch>& launches) {
  std::shared_ptr<Exchange> exchange;
  int under_way = 0;
  for (Launch& launch : launches) {
    if (const auto* start = launch.node.op.as<ops::StartSum>()) {
      exchange = start->exchange;
      ++under_way;
    } else if (launch.node.op.is<ops::FinishSum>()) {
      --under_way;
    } else if (under_way > 0) {
      launch.kernel.enqueue = [exchange, enqueue = std::move(launch.kernel.enqueue)](const Operands& at) {
        enqueue(at);
        exchange->advance();
      };
    }
  }
}

}  // namespace plumb
