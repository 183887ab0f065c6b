#include "plumb/distributed/team.h"

#include <algorithm>
#include <fmt/core.h>
#include <sched.h>

#include "connection.h"
#include "plumb/kernels/devices.h"
#include "plumb/kernels/gpu_exchange.h"

namespace plumb {

Team Team::join(const TeamOptions& options) {
  if (!(options.timeout_seconds > 0))
    throw InputError(fmt::format("the timeout must be above 0, not {}", options.timeout_seconds));
  const std::optional<int> launched = launched_ranks();
  Team team;
  if (!launched) return team;
  team.connection_ = std::make_shared<Connection>(options.timeout_seconds);
  const std::vector<std::string>& hosts = team.connection_->hosts();
  team.rank_ = team.connection_->rank();
  team.size_ = static_cast<int>(hosts.size());
  // Otherwise each process would train alone, and all would write the same files.
  if (*launched > team.size_) {
    throw InputError(
        fmt::format("the launcher started {} processes, but Open MPI joined {}; use Open MPI's mpirun, or "
                    "srun --mpi=pmix",
                    *launched, team.size_));
  }

  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  const std::vector<cpu_set_t> processors = team.gather(own);
  for (int other = 0; other < team.size_; ++other) {
    if (other == team.rank_ || hosts[other] != hosts[team.rank_]) continue;
    ++team.local_size_;
    if (other < team.rank_) ++team.local_rank_;
    if (CPU_EQUAL(&processors[other], &own)) ++team.sharers_;
  }
  return team;
}

int Team::threads() const { return std::max(1, available_threads() / sharers_); }

int Team::gpu_index() const { return local_rank_ % std::max(1, gpu_count()); }

void Team::gather_bytes(std::span<const std::byte> own, std::span<std::byte> all) const {
  if (!connection_) {
    std::ranges::copy(own, all.begin());
    return;
  }
  connection_->wait(connection_->start_gather(own, all));
}

bool Team::any(bool own) const {
  if (!connection_) return own;
  const std::vector<int> all = gather(own ? 1 : 0);
  return std::ranges::max(all) != 0;
}

void Team::broadcast(std::span<std::byte> bytes) const {
  constexpr size_t most = size_t{1} << 30;
  for (size_t sent = 0; connection_ && sent < bytes.size(); sent += most)
    connection_->wait(connection_->start_broadcast(bytes.subspan(sent, std::min(most, bytes.size() - sent))));
}

std::string Team::broadcast(std::string text) const {
  text.resize(gather(text.size())[0]);
  broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

void Team::require_same(std::string_view what, const std::string& text) const {
  constexpr size_t longest_shown = 200;
  const std::string leader = broadcast(text);
  if (leader == text) return;
  const bool is_short = std::max(text.size(), leader.size()) <= longest_shown;
  throw InputError(fmt::format("it disagrees with rank 0 on {}{}", what,
                               is_short ? fmt::format(": it has {}, and rank 0 has {}", text, leader) : ""));
}

void Team::run(const std::function<void()>& body) const {
  if (!connection_) return body();
  connection_->guard([&] {
    body();
    // A rank that is done must still hear of a failure in the last work of another.
    any(false);
  });
}

bool Team::reports_failure() const { return !connection_ || connection_->reports_failure(); }

void Team::abort(int exit_status) const {
  if (!connection_) throw InputError("only a job that a launcher started can be aborted");
  connection_->abort(exit_status);
}

}  // namespace plumb
