#pragma once

#include <string>

#include "plumb/distributed/timeline.h"

// Each rank's share and times over a run. docs/ranks.md gives the columns.

namespace plumb::cli {

std::string to_csv(const Timeline& timeline);
std::string rank_curves(const Timeline& timeline, std::string_view title);

}  // namespace plumb::cli
