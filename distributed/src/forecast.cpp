#include "forecast.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <sys/sysinfo.h>

#include "plumb/core/clock.h"
#include "shares.h"

namespace plumb {
namespace {

constexpr size_t index_of(Forecaster forecaster) { return static_cast<size_t>(forecaster); }

double memory_use() {
  struct sysinfo machine{};
  sysinfo(&machine);
  return 1 - static_cast<double>(machine.freeram) / static_cast<double>(machine.totalram);
}

}  // namespace

void SpeedForecast::Series::add(double value) {
  constexpr double weight_of_latest = 0.3;
  constexpr size_t kept = 4;
  average = recent.empty() ? value : std::lerp(average, value, weight_of_latest);
  recent.push_front(value);
  if (recent.size() > kept) recent.pop_back();
}

float SpeedForecast::Series::offset(size_t age) const {
  return age < recent.size() ? static_cast<float>(recent[age] - average) : 0;
}

void SpeedForecast::add(const Observation& now) {
  const double speed = std::log(now.rows_per_second);
  if (made_.size() == horizon) {
    const Made& due = made_.front();
    for (size_t index = 0; index < due.speeds.size(); ++index)
      error_sums_[index] += std::abs(std::expm1(speed - due.speeds[index]));
    ++scored_;
    narx_.learn(due.inputs, static_cast<float>(speed - due.speeds[index_of(Forecaster::average)]));
    made_.pop_front();
  }
  speed_.add(speed);
  processor_.add(std::log(std::max(now.processor_use, 1e-3)));
  memory_.add(now.memory_use);

  Made& made = made_.emplace_back();
  made.inputs = {speed_.offset(0),     speed_.offset(1),     speed_.offset(2),  speed_.offset(3),
                 processor_.offset(0), processor_.offset(1), memory_.offset(0), memory_.offset(1)};
  made.speeds[index_of(Forecaster::last)] = speed;
  made.speeds[index_of(Forecaster::average)] = speed_.average;
  made.speeds[index_of(Forecaster::narx)] = speed_.average + narx_.predict(made.inputs);
}

double SpeedForecast::speed(Forecaster forecaster) const {
  return made_.empty() ? 0 : std::exp(made_.back().speeds[index_of(forecaster)]);
}

ForecastErrors SpeedForecast::errors() const {
  ForecastErrors means = error_sums_;
  for (double& mean : means) mean /= static_cast<double>(scored_);
  return means;
}

double Observer::processor_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::optional<Observation> Observer::add_step(int64_t rows, double seconds) {
  // The first step only starts the clocks: it is slowed by mapping its memory.
  const bool is_first = began_ == 0;
  rows_ += rows;
  seconds_ += seconds;
  const double now = steady_seconds();
  if (!is_first && (now - began_ < shortest_observation || rows_ == 0 || seconds_ <= 0)) return std::nullopt;

  const double processor_now = processor_seconds();
  const Observation observed{static_cast<double>(rows_) / seconds_,
                             (processor_now - processor_began_) / (now - began_), memory_use()};
  *this = {};
  began_ = now;
  processor_began_ = processor_now;
  return is_first ? std::nullopt : std::optional(observed);
}

}  // namespace plumb
