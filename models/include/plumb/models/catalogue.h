#pragma once

#include <string_view>
#include <vector>

#include "plumb/models/workload.h"

namespace plumb {

struct CatalogueEntry {
  /// The data set it is meant for, and a few words on the model, for people to read.
  std::string_view data;
  std::string_view description;
  Workload workload;
};

/// The built-in workloads. The first is the default.
const std::vector<CatalogueEntry>& catalogue();

}  // namespace plumb
