#pragma once

#include "plumb/data/dataset.h"

namespace plumb {

/// What `data.encoding` says, and then the lines that the reader has put in `data.description`.
std::vector<std::string> describe_reading(const Data& data, const DataOptions& options, bool texts);

}  // namespace plumb
