#pragma once

#include "graph/functions.h"

namespace plumb::test {

/// Every function of the API, by its name: the ops of a graph file, and those that a file has no use for.
const graph::Functions& functions();

}  // namespace plumb::test
