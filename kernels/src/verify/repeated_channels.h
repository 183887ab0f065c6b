#pragma once

#include "verify/node_run.h"

namespace plumb::verify {

/// Like run_on_repeated_rows(), and quicker still for a large convolution, batch norm or pool, whose result's
/// channels do not affect one another: it also overwrites what belongs to each channel with copies of the
/// first few, and works out only those. Every value of every result is still known.
NodeRun run_on_repeated_channels(NodeInputs given);

}  // namespace plumb::verify
