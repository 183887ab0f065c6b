#include "forecast.h"

#include <gtest/gtest.h>

#include "plumb/distributed/timeline.h"

namespace plumb {
namespace {

double error_of(const SpeedForecast& forecast, Forecaster forecaster) {
  return forecast.errors()[static_cast<size_t>(forecaster)];
}

TEST(SpeedForecast, AllAgreeOnASteadySpeed) {
  SpeedForecast forecast;
  EXPECT_EQ(forecast.speed(Forecaster::narx), 0);
  for (int step = 0; step < 50; ++step) forecast.add({500, 1, 0.5});
  for (const Forecaster forecaster : all_forecasters) EXPECT_NEAR(forecast.speed(forecaster), 500, 10);
}

TEST(SpeedForecast, TheNetworkLearnsWhatProcessorUsePredicts) {
  SpeedForecast forecast;
  Random random(3);
  std::deque<double> uses(2, 1);
  for (int step = 0; step < 1500; ++step) {
    uses.push_back(random.uniform(0.5, 1));
    forecast.add({500 * uses.front(), uses.back(), 0.5});
    uses.pop_front();
  }
  EXPECT_LT(error_of(forecast, Forecaster::narx), error_of(forecast, Forecaster::average) / 2);
  EXPECT_LT(error_of(forecast, Forecaster::average), error_of(forecast, Forecaster::last));
}

TEST(SpeedForecast, LeavesTheUsersRandomStreamAlone) {
  Random expected = default_random();
  const SpeedForecast forecast;
  EXPECT_EQ(default_random().bits(), expected.bits());
}

TEST(Timeline, StaysShortAndKeepsEveryStep) {
  constexpr int64_t steps = 100'000;
  Timeline timeline;
  for (int64_t step = 1; step <= steps; ++step)
    timeline.add(step, std::array{RankStep{.rows = static_cast<double>(step)}});
  EXPECT_LE(timeline.windows().size(), 512);
  int64_t counted = 0;
  for (const Timeline::Window& window : timeline.windows()) {
    counted += window.steps;
    EXPECT_EQ(window.last_step, counted);
    EXPECT_NEAR(window.ranks[0].rows, counted - (window.steps - 1) / 2.0, 1e-6);
  }
  EXPECT_EQ(counted, steps);
}

}  // namespace
}  // namespace plumb
