#pragma once

#include <deque>

#include "narx.h"
#include "plumb/distributed/balance.h"

namespace plumb {

/// What a worker did, and how its machine was used meanwhile.
struct Observation {
  double rows_per_second;
  /// This process's processor time over the time that passed.
  double processor_use;
  /// Of the machine's memory, from 0 to 1.
  double memory_use;
};

/// Forecasts a worker's speed by every Forecaster, and keeps score.
class SpeedForecast {
 public:
  void add(const Observation& now);
  /// Rows a second, or 0 before the first observation.
  double speed(Forecaster forecaster) const;
  ForecastErrors errors() const;

 private:
  /// Reports come a step late, so a forecast is used for the observation after the next.
  static constexpr size_t horizon = 2;

  /// Speeds are logarithms, so that nothing depends on their scale.
  struct Made {
    Narx::Inputs inputs;
    std::array<double, all_forecasters.size()> speeds;
  };
  struct Series {
    void add(double value);
    /// The value of `age` observations ago, less the moving average.
    float offset(size_t age) const;

    std::deque<double> recent{};
    double average = 0;
  };

  Series speed_, processor_, memory_;
  Narx narx_;
  /// The oldest first.
  std::deque<Made> made_;
  ForecastErrors error_sums_{};
  int64_t scored_ = 0;
};

/// Turns a worker's steps into observations. Short steps are taken together.
class Observer {
 public:
  /// `seconds` is without the waits.
  std::optional<Observation> add_step(int64_t rows, double seconds);

 private:
  static double processor_seconds();

  int64_t rows_ = 0;
  double seconds_ = 0;
  double began_ = 0;
  double processor_began_ = 0;
};

}  // namespace plumb
