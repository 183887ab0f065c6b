#pragma once

#include "plumb/data/dataset.h"

namespace plumb {

/// Data::description: what `data.encoding` says, with the options that would change it.
std::vector<std::string> describe_reading(const Data& data, const DataOptions& options);

}  // namespace plumb
