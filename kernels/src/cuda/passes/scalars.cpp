#include <algorithm>
#include <set>

#include "cuda/kernels.h"
#include "cuda/passes/passes.h"
#include "fused_ops.h"

namespace plumb::cuda {
namespace {

/// The values that some nodes read and write, by id.
class Accesses {
 public:
  void add(const Node& node) {
    for_each(node, [&](int id, bool writes) { (writes ? written_ : read_).insert(id); });
  }

  /// Whether the node must keep its place among them.
  bool conflict_with(const Node& node) const {
    bool found = false;
    for_each(node,
             [&](int id, bool writes) { found |= written_.contains(id) || (writes && read_.contains(id)); });
    return found;
  }

 private:
  template <class Visit>
  static void for_each(const Node& node, const Visit& visit) {
    for (const Value& value : node.reads()) visit(value.id, false);
    for (int input = 0; input < std::ssize(node.inputs); ++input) {
      if (node.inputs[input].present() && node.writes(input)) visit(node.inputs[input].id, true);
    }
    for (const Value& output : node.outputs) visit(output.id, true);
  }

  std::set<int> read_, written_;
};

/// Gathers the scalar work that is due first, and all the rest that can be moved there. False if there is
/// none.
bool make_group(std::vector<Node>& nodes) {
  std::vector<size_t> members;
  Accesses of_members;
  size_t due = 0;
  for (; due < nodes.size() && !of_members.conflict_with(nodes[due]); ++due) {
    if (!is_scalar_work(nodes[due])) continue;
    members.push_back(due);
    of_members.add(nodes[due]);
  }
  if (members.empty()) return false;
  Accesses passed = of_members;
  for (size_t index = due; index < nodes.size(); ++index) {
    if (is_scalar_work(nodes[index]) && !passed.conflict_with(nodes[index])) members.push_back(index);
    passed.add(nodes[index]);
  }

  std::vector<Node> group, before, after;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const bool is_member = std::ranges::binary_search(members, index);
    (is_member ? group : index < due ? before : after).push_back(std::move(nodes[index]));
  }
  nodes = std::move(before);
  nodes.push_back(ops::Group::of(group));
  std::ranges::move(after, std::back_inserter(nodes));
  return true;
}

}  // namespace

Graph group_scalars(Graph graph) {
  while (make_group(graph.nodes)) {
  }
  return graph;
}

}  // namespace plumb::cuda
