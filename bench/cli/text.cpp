#include "cli/text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fmt/core.h>
#include <span>

namespace plumb::cli {
namespace {

std::string in_largest_unit(double value, double factor, std::span<const char* const> units) {
  size_t unit = 0;
  for (; value >= factor && unit + 1 < units.size(); ++unit) value /= factor;
  return fmt::format("{:.{}f} {}", value, unit == 0 ? 0 : 2, units[unit]);
}

/// Counts characters, which in UTF-8 are the bytes that do not continue another.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string with_commas(int64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

std::string byte_size(double bytes) {
  return in_largest_unit(bytes, 1024, std::array{"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string flop_count(double flops) {
  return in_largest_unit(flops, 1000, std::array{"FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"});
}

std::string minutes_and_seconds(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

void print_table(std::string_view alignment, const std::vector<Row>& rows) {
  std::vector<size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (alignment[column] == 'r' ? padding + row[column] : row[column] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    fmt::print("{}\n", line);
  }
}

}  // namespace plumb::cli
