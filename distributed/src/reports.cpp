#include "reports.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace plumb {

std::vector<RankStep> Reports::Round::steps() const {
  const double unavoidable = std::accumulate(least_blocked.begin(), least_blocked.end(), 0.0);
  std::vector<RankStep> all;
  all.reserve(ranks.size());
  for (const Report& report : ranks) {
    all.push_back({.rows = static_cast<double>(report.pace.rows),
                   .compute = report.pace.seconds - report.busy,
                   .wait = std::max(report.blocked - unavoidable, 0.0),
                   .communication = unavoidable + report.busy});
  }
  return all;
}

Reports::~Reports() {
  if (sent_) connection_->adopt(requests_, sent_);
}

void Reports::send(Round round) {
  sent_ = std::make_shared<Round>(std::move(round));
  sent_->ranks.resize(connection_->hosts().size());
  sent_->least_blocked.resize(sent_->blocked.size());
  requests_ = {connection_->start_gather(std::as_bytes(std::span(&sent_->own, 1)),
                                         std::as_writable_bytes(std::span(sent_->ranks))),
               connection_->start_minimum(sent_->blocked, sent_->least_blocked.data())};
}

std::shared_ptr<const Reports::Round> Reports::receive() {
  for (Connection::Request request : std::exchange(requests_, {})) connection_->wait(request);
  return std::exchange(sent_, nullptr);
}

}  // namespace plumb
