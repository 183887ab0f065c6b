#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace plumb {

class Connection;

struct TeamOptions {
  /// How long a rank waits for the others before it gives the job up.
  double timeout_seconds = 600;
};

/// The processes of one `mpirun` or `srun`, or this process alone. Copies share the connection.
///
/// The functions from gather() to require_same() are collective: every rank calls them, in the same order.
/// They throw Error, naming the rank, if another has failed or does not answer in time.
class Team {
 public:
  /// This process alone.
  Team() = default;
  /// Under a launcher, it loads Open MPI and waits for the other ranks. Call it once in a process.
  static Team join(const TeamOptions& options = {});

  /// Whether a launcher started it, even as the only rank.
  bool is_launched() const { return connection_ != nullptr; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  bool leads() const { return rank_ == 0; }
  /// Among the ranks on this machine.
  int local_rank() const { return local_rank_; }
  int local_size() const { return local_size_; }
  /// This rank's part of the processors that it may use.
  int threads() const;
  /// The GPU that falls to this rank, or 0 if it sees none.
  int gpu_index() const;

  /// Each rank's value, in rank order.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> gather(const T& own) const {
    std::vector<T> all(size_);
    gather_bytes(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }
  /// Whether it is true on any rank. No rank returns before all have called it.
  bool any(bool own) const;
  /// These give every rank what rank 0 has.
  void broadcast(std::span<std::byte> bytes) const;
  std::string broadcast(std::string text) const;
  /// Throws InputError, naming `what`, on each rank whose text is not rank 0's.
  void require_same(std::string_view what, const std::string& text) const;

  /// Calls `body`. If that throws on one rank, it throws on every rank that still answers, with the same
  /// cause, instead of leaving them to wait.
  void run(const std::function<void()>& body) const;
  /// After a failure: whether this is the one rank that should report it.
  bool reports_failure() const;
  /// Ends every process of a launched job, those that hang too.
  [[noreturn]] void abort(int exit_status) const;

  /// For Plumb's own use. Null unless it was launched.
  const std::shared_ptr<Connection>& connection() const { return connection_; }

 private:
  void gather_bytes(std::span<const std::byte> own, std::span<std::byte> all) const;

  std::shared_ptr<Connection> connection_;
  int rank_ = 0, size_ = 1;
  int local_rank_ = 0, local_size_ = 1;
  /// The ranks that may use the same processors as this one, itself included.
  int sharers_ = 1;
};

}  // namespace plumb
