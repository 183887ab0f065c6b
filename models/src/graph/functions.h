#pragma once

#include <map>

#include "graph/arguments.h"

namespace plumb::graph {

using Functions = std::map<std::string, Call, std::less<>>;

/// The ops of a graph file.
const Functions& functions();

}  // namespace plumb::graph
