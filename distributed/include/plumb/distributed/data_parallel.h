#pragma once

#include "plumb/core/row_share.h"
#include "plumb/distributed/balance.h"
#include "plumb/distributed/team.h"
#include "plumb/distributed/timeline.h"
#include "plumb/optim/fit.h"

namespace plumb {

struct ParallelOptions {
  Balance balance = Balance::equal;
  NormStatistics batch_norm = NormStatistics::shared;
  Forecaster forecaster = Forecaster::narx;
};

/// Trains one model on all the ranks of a team, each taking part of every batch. Pass it to fit(). After each
/// step all ranks hold the same state, so any of them can save it. In a process that no launcher started, it
/// only calls the step.
///
/// Every rank must make the same calls, with batches of the same samples in the same order.
class DataParallel final : public LocalStepper {
 public:
  /// Gives `step`, which must outlive this, the state that it has on rank 0. Throws InputError if the ranks'
  /// models or options differ.
  DataParallel(Team team, TrainingStep& step, const ParallelOptions& options = {});
  ~DataParallel() override;

  /// Plans every share that this rank may be given, and returns the plan of the largest. The first take()
  /// calls it.
  const Plan& plan(Batches& batches);

  /// Of results(), only `output` is of this rank's rows alone.
  int64_t take(Batches& batches, int64_t epoch, int64_t index) override;
  bool is_told_to_stop() const override;
  /// If any rank wishes to stop, all do: at once at the end of an epoch, and otherwise two steps later.
  bool stops(bool wish, bool epoch_ended) override;

  const Team& team() const { return team_; }
  /// Up to the step before the last, or to the end of an epoch.
  const Timeline& timeline() const { return timeline_; }
  /// By rank. Empty unless CPU ranks balance adaptively.
  const std::vector<ForecastErrors>& forecast_errors() const { return forecast_errors_; }

 private:
  class Rank;

  Team team_;
  Timeline timeline_;
  std::vector<ForecastErrors> forecast_errors_;
  /// Null unless the team was launched.
  std::unique_ptr<Rank> rank_;
};

/// Scores `batches`, each on one of the ranks, and gives all of them the whole result. It keeps no
/// predictions.
Evaluation evaluate(const Team& team, EvaluationStep& step, Batches& batches,
                    const std::function<bool()>& should_stop = {});

}  // namespace plumb
