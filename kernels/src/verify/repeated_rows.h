#pragma once

#include "verify/node_run.h"

namespace plumb::verify {

/// Like run_on_reference(), but quick for a large product, whose rows do not affect one another: it
/// overwrites the rows of the inputs with copies of the first three, in a random order, and works out only
/// those. Every value of every result is still known.
NodeRun run_on_repeated_rows(NodeInputs given);

}  // namespace plumb::verify
