#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace plumb::cli {

/// Runs plumb-transfer (tools/transfer), shows its progress through `total_bytes`, and throws what it throws.
void run_transfer(std::vector<std::string> arguments, const std::string& label, int64_t total_bytes);

}  // namespace plumb::cli
