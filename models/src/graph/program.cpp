#include "graph/program.h"

#include <fmt/core.h>

#include "plumb/core/inspect.h"

namespace plumb::graph {

Tensors Node::call(Frame& frame) const {
  const ModuleScope scope(Origin{module});
  Tensors made = op->second({arguments, frame});
  if (made.size() != results.size())
    throw InputError(fmt::format("\"results\" must have {} names, not {}", made.size(), results.size()));
  return made;
}

std::string Pass::label(const Node& node) const {
  return fmt::format("{} node {} ({}{})", name, &node - nodes.data(), node.op->first,
                     Origin{node.module}.text());
}

}  // namespace plumb::graph
