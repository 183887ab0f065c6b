#include "connection.h"

#include <climits>
#include <cstdlib>
#include <exception>
#include <fmt/core.h>
#include <thread>
#include <unistd.h>

#include "plumb/core/clock.h"
#include "plumb/core/error.h"

namespace plumb {
namespace {

constexpr int notice_tag = 1;

}  // namespace

Connection::Connection(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
  int is_running = 0;
  check(mpi_.MPI_Initialized(&is_running));
  owns_mpi_ = is_running == 0;
  int provided = 0;
  if (owns_mpi_) check(mpi_.MPI_Init_thread(nullptr, nullptr, OpenMpi::thread_serialized, &provided));
  // A copy, so that a program's own messages and error handler are left alone.
  check(mpi_.MPI_Comm_dup(mpi_.ompi_mpi_comm_world, &world_));
  check(mpi_.MPI_Comm_set_errhandler(world_, mpi_.ompi_mpi_errors_return));
  int size = 0;
  check(mpi_.MPI_Comm_rank(world_, &rank_));
  check(mpi_.MPI_Comm_size(world_, &size));
  hosts_.resize(size);
  gather_hosts();
}

Connection::~Connection() {
  // Finalizing waits for every rank. Without it, the launcher takes this one's exit for a failure.
  if (has_failed() || std::uncaught_exceptions() > 0) return;
  try {
    for (Request request : adopted_) wait(request);
  } catch (const Error&) {
    return;
  }
  if (owns_mpi_) mpi_.MPI_Finalize();
}

void Connection::gather_hosts() {
  using Name = std::array<char, HOST_NAME_MAX + 1>;
  Name own{};
  gethostname(own.data(), own.size() - 1);
  std::vector<Name> all(hosts_.size());
  wait(start_gather(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all))));
  for (size_t rank = 0; rank < all.size(); ++rank) hosts_[rank] = all[rank].data();
}

void Connection::check(int status) const {
  if (status == OpenMpi::success) return;
  std::array<char, OpenMpi::longest_error + 1> text{};
  int length = 0;
  mpi_.MPI_Error_string(status, text.data(), &length);
  throw Error(fmt::format("MPI failed: {}", text.data()));
}

void Connection::require_working() const {
  if (has_failed()) throw Error(cause_of(heard_, hosts_, timeout_seconds_).message);
}

Connection::Request Connection::start_gather(std::span<const std::byte> own, std::span<std::byte> all) {
  require_working();
  Request request = nullptr;
  const auto each = static_cast<int>(own.size());
  check(mpi_.MPI_Iallgather(own.data(), each, mpi_.ompi_mpi_byte, all.data(), each, mpi_.ompi_mpi_byte,
                            world_, &request));
  return request;
}

Connection::Request Connection::start_broadcast(std::span<std::byte> bytes) {
  require_working();
  Request request = nullptr;
  check(
      mpi_.MPI_Ibcast(bytes.data(), static_cast<int>(bytes.size()), mpi_.ompi_mpi_byte, 0, world_, &request));
  return request;
}

Connection::Request Connection::start_reduction(std::span<const float> own, float* all, OpenMpi::Handle op) {
  require_working();
  Request request = nullptr;
  check(mpi_.MPI_Iallreduce(own.data(), all, static_cast<int>(own.size()), mpi_.ompi_mpi_float, op, world_,
                            &request));
  return request;
}

Connection::Request Connection::start_sum(std::span<const float> own, float* sums) {
  return start_reduction(own, sums, mpi_.ompi_mpi_op_sum);
}

Connection::Request Connection::start_minimum(std::span<const float> own, float* least) {
  return start_reduction(own, least, mpi_.ompi_mpi_op_min);
}

bool Connection::is_done(Request& request) {
  require_working();
  int done = request == nullptr ? 1 : 0;
  if (done == 0) {
    // Here and not by Team::run(), which would hear of it only after the buffers were freed.
    try {
      check(mpi_.MPI_Test(&request, &done, nullptr));
    } catch (const Error& error) {
      give_up(Notice::failure, error.what());
    }
  }
  if (done != 0) request = nullptr;
  return done != 0;
}

void Connection::wait(Request request) {
  wait_until([&] { return is_done(request); });
}

void Connection::wait_until(const std::function<bool()>& is_ready) {
  constexpr double listening_interval = 0.05;
  const double start = steady_seconds();
  // It spins, as MPI's own waits do: data moves only while it is polled.
  for (double listened = start; !is_ready();) {
    const double now = steady_seconds();
    if (now - listened < listening_interval) continue;
    listened = now;
    if (has_notice()) give_up(Notice::heard_of_it, "");
    // Asked again, since this process may have been the one that stood still.
    if (now - start > timeout_seconds_ && !is_ready()) give_up(Notice::timeout, "");
  }
}

void Connection::adopt(const std::vector<Request>& requests, std::shared_ptr<void> buffers) {
  adopted_.insert(adopted_.end(), requests.begin(), requests.end());
  adopted_buffers_.push_back(std::move(buffers));
}

bool Connection::has_notice() const {
  int has_one = 0;
  mpi_.MPI_Iprobe(OpenMpi::any_source, notice_tag, world_, &has_one, nullptr);
  return has_one != 0;
}

/// MPI's errors are passed over here: a rank that cannot be reached is one that does not answer.
void Connection::call_roll(const Notice& own) {
  constexpr double listening_seconds = 3;
  const Notice& kept = heard_[rank_] = own;
  for (int other = 0; other < std::ssize(hosts_); ++other) {
    Request sending = nullptr;
    if (other != rank_)
      mpi_.MPI_Isend(&kept, sizeof(kept), mpi_.ompi_mpi_byte, other, notice_tag, world_, &sending);
  }
  const double deadline = steady_seconds() + listening_seconds;
  while (heard_.size() < hosts_.size() && steady_seconds() < deadline) {
    Notice notice;
    if (has_notice() && mpi_.MPI_Recv(&notice, sizeof(notice), mpi_.ompi_mpi_byte, OpenMpi::any_source,
                                      notice_tag, world_, nullptr) == OpenMpi::success)
      heard_[notice.rank] = notice;
    std::this_thread::yield();
  }
}

void Connection::give_up(Notice::Kind kind, std::string_view message) {
  if (!has_failed()) call_roll(Notice::of(kind, rank_, message));
  const Cause cause = cause_of(heard_, hosts_, timeout_seconds_);
  if (cause.is_bad_input) throw InputError(cause.message);
  throw Error(cause.message);
}

void Connection::guard(const std::function<void()>& body) {
  try {
    body();
  } catch (const InputError& error) {
    give_up(Notice::bad_input, error.what());
  } catch (const std::bad_alloc&) {
    give_up(Notice::failure, "out of memory");
  } catch (const std::exception& error) {
    give_up(Notice::failure, error.what());
  }
}

void Connection::abort(int exit_status) const {
  mpi_.MPI_Abort(mpi_.ompi_mpi_comm_world, exit_status);
  std::_Exit(exit_status);
}

}  // namespace plumb
