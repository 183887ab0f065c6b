#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace plumb {

enum class Balance : uint8_t {
  /// The same seed and ranks give the same bits.
  equal,
  /// Shares follow the ranks' speeds, so the rounding follows timing.
  adaptive,
};

/// How a CPU worker's coming speed is told from its past.
enum class Forecaster : uint8_t {
  last,
  /// An exponential moving average.
  average,
  /// That, corrected by a small network from recent speeds and processor and memory use.
  narx,
};

inline constexpr std::array all_forecasters{Forecaster::last, Forecaster::average, Forecaster::narx};

constexpr std::string_view name_of(Forecaster forecaster) {
  return std::array{"last", "average", "narx"}[static_cast<size_t>(forecaster)];
}

/// By Forecaster: the mean relative error of the time that it predicted. NaN until one has been scored.
using ForecastErrors = std::array<double, all_forecasters.size()>;

}  // namespace plumb
