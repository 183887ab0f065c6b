#pragma once

#include <optional>
#include <string>

#include "plumb/models/workload.h"
#include "plumb/optim/fit.h"

namespace plumb::cli {

/// That of a CSV file's target. Other targets are not scaled.
Scaling target_scaling(const Encoding& encoding);

/// How well a model does on one part of the data. All are empty if there is no such part.
struct Scores {
  static Scores of(const Evaluation& evaluation, const Encoding& encoding, const Workload& workload);
  /// Such as "test loss 0.3512  test accuracy 87.80%".
  std::string text(std::string_view part) const;

  std::optional<double> loss{};
  /// For classes, from 0 to 1.
  std::optional<double> accuracy{};
  /// For the loss mse: the root mean square error, in the target's own units.
  std::optional<double> rmse{};
};

/// For a series: the test error of the plainest forecast, which repeats the last value.
std::optional<double> last_value_rmse(const Data& data, int64_t batch_size);
/// A line that sets the test error of a model beside that.
std::string beside_last_value(const Scores& test, double last_value_rmse);

}  // namespace plumb::cli
