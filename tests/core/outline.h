#pragma once

#include <string>
#include <vector>

#include "plumb/core/graph.h"

namespace plumb::test {

/// A word for each node, such as "tanh" or "conv2d+add+relu".
inline std::vector<std::string> outline(const Graph& graph) {
  std::vector<std::string> words;
  for (const Node& node : graph.nodes) {
    const std::string name(node.op.name());
    std::string word = name == "elementwise" ? node.op.attributes() : name;
    for (const EpilogueStep& step : node.epilogue) word.append("+").append(step.function);
    words.push_back(word);
  }
  return words;
}

}  // namespace plumb::test
