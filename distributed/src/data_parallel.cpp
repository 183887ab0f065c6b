#include "plumb/distributed/data_parallel.h"

#include <algorithm>
#include <fmt/core.h>
#include <numeric>

#include "common_start.h"
#include "exchanges.h"
#include "forecast.h"
#include "plumb/core/clock.h"
#include "plumb/kernels/devices.h"
#include "reports.h"

namespace plumb {
namespace {

/// A rank with no rows still takes part in every sum, and so steps on the first few.
int64_t rows_to_step_on(int64_t share, int64_t batch_rows) {
  return share > 0 ? share : std::min<int64_t>(2, batch_rows);
}

Tensor with_rows(const Tensor& tensor, int64_t rows) {
  return Tensor::empty({tensor.shape().with(0, rows), tensor.dtype()});
}

}  // namespace

class DataParallel::Rank {
 public:
  Rank(DataParallel& owner, const ParallelOptions& options)
      : owner_(owner),
        team_(owner.team_),
        options_(options),
        on_gpu_(owner.step_.device().memory() != host_memory()),
        exchange_(exchange_for(team_, owner.step_.device())),
        share_(std::make_shared<RowShare>(exchange_, options.batch_norm)),
        step_(owner.step_.on_share(share_)),
        reports_(team_.connection()) {}

  const Plan& plan(Batches& batches) {
    full_rows_ = batches.rows(0, 0);
    team_.require_same("the data", fmt::format("{} samples in batches of {}", batches.samples(), full_rows_));
    shares_ = equal_shares(full_rows_, team_.size());
    const int64_t equal = shares_[team_.rank()];
    const Batch sample = batches.get_rows(0, 0, 0, 1);
    const auto plan_for = [&](int64_t share) -> const Plan& {
      const int64_t rows = rows_to_step_on(share, full_rows_);
      return step_.plan(
          step_inputs(sample.map([&](const Tensor& tensor) { return with_rows(tensor, rows); })));
    };
    if (options_.balance == Balance::equal) return plan_for(equal);

    const int64_t grain = ShareRange::grain_for(shares_, on_gpu_);
    const int64_t most = std::min(full_rows_, rows_that_fit(plan_for(equal), equal));
    const ShareRange range = ShareRange::around(equal, grain, on_gpu_, most);
    for (int64_t share = range.least; share < range.most; share += grain) plan_for(share);
    if (on_gpu_) {
      balancer_ = std::make_unique<StepwiseBalancer>(grain, team_.gather(range));
    } else {
      balancer_ = std::make_unique<ProportionalBalancer>(grain, team_.gather(range));
      forecast_.emplace();
    }
    return plan_for(range.most);
  }

  int64_t take(Batches& batches, int64_t epoch, int64_t index) {
    if (shares_.empty()) plan(batches);
    const double began = steady_seconds();
    const int64_t batch_rows = batches.rows(epoch, index);
    const bool is_full = batch_rows == full_rows_;
    const Shares& shares = is_full ? shares_ : equal_shares(batch_rows, team_.size());
    const int64_t rows = shares[team_.rank()];
    const int64_t first = rows > 0 ? std::accumulate(shares.begin(), shares.begin() + team_.rank(), 0L) : 0;
    share_->place(first, rows, batch_rows);
    // A batch of another size may move some ranks' arenas, and so end their graphs.
    if (!is_full) ++layouts_;
    exchange_->layout = is_full ? std::optional(layouts_) : std::nullopt;
    // Here, since sums may be under way in memory that unwinding would free.
    team_.connection()->guard([&] {
      owner_.results_ = &step_(batches.get_rows(epoch, index, first, rows_to_step_on(rows, batch_rows)));
      exchange_->end_step(times_);
    });

    const Report report = report_of(rows, steady_seconds() - began, is_full);
    read_reports();
    reports_.send({epoch * batches.count() + index + 1, is_full, report, times_.blocked});
    return batch_rows;
  }

  bool is_told_to_stop() const { return is_told_to_stop_; }

  bool stops(bool wish, bool epoch_ended) {
    wants_to_stop_ = wants_to_stop_ || wish;
    if (!is_told_to_stop_ && !epoch_ended) return false;
    read_reports();
    const bool agreed = team_.any(wants_to_stop_);
    wants_to_stop_ = is_told_to_stop_ = false;
    return agreed;
  }

 private:
  /// As if all of the arena grew with the rows.
  int64_t rows_that_fit(const Plan& plan, int64_t rows) const {
    const size_t free = free_gpu_bytes(step_.device()).value_or(free_host_bytes() / team_.local_size());
    // Half, since evaluation and the data need room too.
    const double arenas = static_cast<double>(free) / 2 / static_cast<double>(plan.arena.bytes);
    return static_cast<int64_t>(arenas * static_cast<double>(rows));
  }

  Report report_of(int64_t rows, double seconds, bool is_full) {
    const double blocked = std::accumulate(times_.blocked.begin(), times_.blocked.end(), 0.0);
    Report report{{rows, seconds - blocked}, blocked, times_.busy, {}, wants_to_stop_};
    if (!forecast_) return report;
    if (is_full) {
      if (const auto observed = observer_.add_step(rows, report.pace.seconds)) forecast_->add(*observed);
    }
    report.pace.forecast = forecast_->speed(options_.forecaster);
    report.pace.observed = forecast_->speed(Forecaster::last);
    report.forecast_errors = forecast_->errors();
    return report;
  }

  void read_reports() {
    const std::shared_ptr<const Reports::Round> round = reports_.receive();
    if (!round) return;
    owner_.timeline_.add(round->step, round->steps());
    owner_.forecast_errors_.clear();
    std::vector<Pace> paces;
    for (const Report& report : round->ranks) {
      paces.push_back(report.pace);
      if (forecast_) owner_.forecast_errors_.push_back(report.forecast_errors);
      is_told_to_stop_ = is_told_to_stop_ || report.wants_to_stop;
    }
    if (!balancer_ || !round->is_full) return;
    const Shares before = shares_;
    balancer_->update(shares_, paces);
    if (shares_ != before) ++layouts_;
  }

  DataParallel& owner_;
  const Team& team_;
  ParallelOptions options_;
  bool on_gpu_;
  std::shared_ptr<Exchange> exchange_;
  std::shared_ptr<RowShare> share_;
  TrainingStep step_;
  Reports reports_;
  Exchange::Times times_;

  /// The rows of all but a short last batch, and their shares.
  int64_t full_rows_ = 0;
  Shares shares_;
  int64_t layouts_ = 0;
  std::unique_ptr<Balancer> balancer_;
  Observer observer_;
  std::optional<SpeedForecast> forecast_;

  bool wants_to_stop_ = false;
  bool is_told_to_stop_ = false;
};

DataParallel::DataParallel(Team team, TrainingStep& step, const ParallelOptions& options)
    : LocalStepper(step), team_(std::move(team)) {
  if (!team_.is_launched()) return;
  make_common_start(team_, step_, options);
  rank_ = std::make_unique<Rank>(*this, options);
}

DataParallel::~DataParallel() = default;

const Plan& DataParallel::plan(Batches& batches) {
  return rank_ ? rank_->plan(batches) : step_.plan(step_inputs(batches.get(0, 0)));
}

int64_t DataParallel::take(Batches& batches, int64_t epoch, int64_t index) {
  return rank_ ? rank_->take(batches, epoch, index) : LocalStepper::take(batches, epoch, index);
}

bool DataParallel::is_told_to_stop() const { return rank_ && rank_->is_told_to_stop(); }

bool DataParallel::stops(bool wish, bool epoch_ended) {
  return rank_ ? rank_->stops(wish, epoch_ended) : wish;
}

}  // namespace plumb
