#pragma once

#include <functional>
#include <memory>
#include <span>

#include "notice.h"
#include "open_mpi.h"

namespace plumb {

/// MPI's collectives, with a deadline on every wait, and a roll call when the job fails.
class Connection {
 public:
  /// Null once it is done.
  using Request = OpenMpi::Handle;

  explicit Connection(double timeout_seconds);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  int rank() const { return rank_; }
  const std::vector<std::string>& hosts() const { return hosts_; }

  /// Each takes fewer than 2^31 values.
  Request start_gather(std::span<const std::byte> own, std::span<std::byte> all);
  Request start_broadcast(std::span<std::byte> bytes);
  Request start_sum(std::span<const float> own, float* sums);
  Request start_minimum(std::span<const float> own, float* least);

  /// MPI moves data only inside its calls, so this also advances every request.
  bool is_done(Request& request);
  void wait(Request request);
  void wait_until(const std::function<bool()>& is_ready);
  /// For requests that nobody will wait for. It keeps their `buffers` until they are done.
  void adopt(const std::vector<Request>& requests, std::shared_ptr<void> buffers);

  /// Tells the other ranks, listens for theirs, and throws the cause. No request moves after it, so their
  /// buffers may be freed.
  [[noreturn]] void give_up(Notice::Kind kind, std::string_view message);
  /// Calls `body`, and gives up if that throws.
  void guard(const std::function<void()>& body);
  bool has_failed() const { return !heard_.empty(); }
  bool reports_failure() const { return heard_.empty() || heard_.begin()->first == rank_; }
  [[noreturn]] void abort(int exit_status) const;

 private:
  void check(int status) const;
  void require_working() const;
  Request start_reduction(std::span<const float> own, float* all, OpenMpi::Handle op);
  void gather_hosts();
  bool has_notice() const;
  void call_roll(const Notice& own);

  const OpenMpi& mpi_ = open_mpi();
  double timeout_seconds_;
  bool owns_mpi_ = false;
  OpenMpi::Handle world_ = nullptr;
  int rank_ = 0;
  std::vector<std::string> hosts_;
  std::vector<Request> adopted_;
  std::vector<std::shared_ptr<void>> adopted_buffers_;
  /// By rank, this one's included. Empty until the job fails.
  std::map<int, Notice> heard_;
};

}  // namespace plumb
