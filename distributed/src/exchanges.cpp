#include "exchanges.h"

#include <algorithm>
#include <utility>

#include "connection.h"
#include "plumb/core/clock.h"
#include "plumb/kernels/gpu_exchange.h"

namespace plumb {
namespace {

class MpiExchange final : public Exchange {
 public:
  explicit MpiExchange(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  void start(const float* values, float* sums, int64_t count) override {
    // MPI takes scratch memory of a sum's size each time, which at this size comes back still mapped.
    constexpr int64_t piece = int64_t{1} << 20;
    const double began = steady_seconds();
    for (int64_t first = 0; first < count; first += piece) {
      const std::span own(values + first, static_cast<size_t>(std::min(piece, count - first)));
      under_way_.push_back({sums, connection_->start_sum(own, sums + first)});
    }
    times_.busy += steady_seconds() - began;
  }

  void advance() override {
    const double began = steady_seconds();
    for (Piece& piece : under_way_) {
      if (!connection_->is_done(piece.request)) break;
    }
    times_.busy += steady_seconds() - began;
  }

  void finish(const float* sums) override {
    const double began = steady_seconds();
    for (const Piece& piece : under_way_) {
      if (piece.sums == sums) connection_->wait(piece.request);
    }
    std::erase_if(under_way_, [&](const Piece& piece) { return piece.sums == sums; });
    times_.blocked.push_back(static_cast<float>(steady_seconds() - began));
  }

  void end_step(Times& times) override {
    std::swap(times, times_);
    times_.blocked.clear();
    times_.busy = 0;
  }

 private:
  struct Piece {
    /// The start of all the sums that it is part of.
    const float* sums;
    Connection::Request request;
  };

  std::shared_ptr<Connection> connection_;
  std::vector<Piece> under_way_;
  Times times_;
};

}  // namespace

std::shared_ptr<Exchange> exchange_for(const Team& team, const Device& device) {
  if (device.memory() == host_memory()) return std::make_shared<MpiExchange>(team.connection());
  const auto broadcast = [&](std::span<std::byte> bytes) {
    team.broadcast(bytes);
    // NCCL's own meeting, which follows, has no deadline.
    team.any(false);
  };
  const auto wait_until = [connection = team.connection()](const std::function<bool()>& is_ready) {
    connection->wait_until(is_ready);
  };
  return gpu_exchange(device, {team.rank(), team.size(), broadcast, wait_until});
}

}  // namespace plumb
