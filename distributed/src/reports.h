#pragma once

#include "connection.h"
#include "plumb/distributed/balance.h"
#include "plumb/distributed/timeline.h"
#include "shares.h"

namespace plumb {

/// What each rank tells the others after a step.
struct Report {
  Pace pace{};
  /// Blocked in sums, and attending to them.
  double blocked = 0;
  double busy = 0;
  ForecastErrors forecast_errors{};
  bool wants_to_stop = false;
};

/// Carries one step's reports to every rank while the next step runs, so that no rank waits for them.
class Reports {
 public:
  struct Round {
    /// The rank that comes last to a sum waits for nobody, so its time there is the sum's own.
    std::vector<RankStep> steps() const;

    int64_t step = 0;
    /// Whether it was a batch of the usual size.
    bool is_full = false;
    Report own{};
    std::vector<float> blocked{};
    // These two are filled in.
    std::vector<Report> ranks{};
    std::vector<float> least_blocked{};
  };

  explicit Reports(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}
  ~Reports();
  Reports(const Reports&) = delete;
  Reports& operator=(const Reports&) = delete;

  /// After receive().
  void send(Round round);
  /// The round that was last sent, or null if it has been received.
  std::shared_ptr<const Round> receive();

 private:
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Round> sent_;
  std::vector<Connection::Request> requests_;
};

}  // namespace plumb
