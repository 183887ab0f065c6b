#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "table/dates.h"

namespace plumb {

/// A cycle of the calendar, whose phase gives two features.
struct Cycle {
  std::string_view name;
  Duration length;
};

constexpr std::array<Cycle, 3> cycles{
    {{"day", std::chrono::days(1)}, {"week", std::chrono::weeks(1)}, {"year", std::chrono::years(1)}}};

/// Those that steps of this interval sample at least twice, and of which `span` covers a whole one: a model
/// would meet the rest of any other for the first time when it is tested.
inline std::vector<std::string> useful_cycles(Duration interval, Duration span) {
  std::vector<std::string> names;
  for (const Cycle& cycle : cycles) {
    if (2 * interval <= cycle.length && span >= cycle.length) names.emplace_back(cycle.name);
  }
  return names;
}

/// Writes a sine and a cosine for each of the named cycles. Their phases are 0 at the start of 1970.
inline void write_phases(std::span<const std::string> names, Duration local, std::span<float> features) {
  for (size_t i = 0; i < names.size(); ++i) {
    const Duration length = std::ranges::find(cycles, names[i], &Cycle::name)->length;
    const double angle = 2 * std::numbers::pi * static_cast<double>((local % length).count()) /
                         static_cast<double>(length.count());
    features[2 * i] = static_cast<float>(std::sin(angle));
    features[2 * i + 1] = static_cast<float>(std::cos(angle));
  }
}

}  // namespace plumb
