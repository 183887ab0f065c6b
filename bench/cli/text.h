#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Figures and tables as people read them.

namespace plumb::cli {

/// 34,826
std::string with_commas(int64_t count);
/// 1.5 MiB
std::string byte_size(double bytes);
/// 4.42 MFLOP
std::string flop_count(double flops);
/// 0:07, or 1:02:07
std::string minutes_and_seconds(double seconds);

using Row = std::vector<std::string>;
/// Prints to standard output. `alignment` has an `l` or an `r` for each column.
void print_table(std::string_view alignment, const std::vector<Row>& rows);

}  // namespace plumb::cli
