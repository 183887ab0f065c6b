#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

// How the rows of a batch are divided. Every rank works this out alike, from the same reports.

namespace plumb {

/// Rows, by rank.
using Shares = std::vector<int64_t>;

/// No rank gets a single row of several, since batch norm cannot train on one. So the last may get none.
Shares equal_shares(int64_t rows, int ranks);

/// The shares that a rank has plans for: from `least` to `most`, a grain apart.
struct ShareRange {
  /// A fine range for a CPU, whose plans cost little. `most_rows` is what fits in memory.
  static ShareRange around(int64_t equal, int64_t grain, bool on_gpu, int64_t most_rows);
  /// The same for every rank.
  static int64_t grain_for(const Shares& equal, bool on_gpu);

  int64_t least = 0;
  int64_t most = 0;
};

/// A shorter time says more of the scheduler's time slices than of a worker's speed.
inline constexpr double shortest_observation = 0.04;

/// What balancing knows of a rank's last step.
struct Pace {
  int64_t rows = 0;
  /// Without its waits.
  double seconds = 0;
  /// The rows a second that it expects, or 0 if it cannot say yet, and those that it last observed.
  double forecast = 0;
  double observed = 0;
};

class Balancer {
 public:
  Balancer(int64_t grain, std::vector<ShareRange> ranges) : grain_(grain), ranges_(std::move(ranges)) {}
  virtual ~Balancer() = default;

  /// Moves rows between the shares, or none.
  virtual void update(Shares& shares, std::span<const Pace> paces) = 0;

 protected:
  int64_t grain() const { return grain_; }
  bool can_give(const Shares& shares, size_t rank) const { return shares[rank] > ranges_[rank].least; }
  bool can_take(const Shares& shares, size_t rank) const { return shares[rank] < ranges_[rank].most; }

 private:
  int64_t grain_;
  std::vector<ShareRange> ranges_;
};

/// For CPUs: shares in proportion to the forecast speeds, once the gain has lasted.
class ProportionalBalancer final : public Balancer {
 public:
  using Balancer::Balancer;
  void update(Shares& shares, std::span<const Pace> paces) override;

 private:
  Shares best_for(Shares shares, std::span<const Pace> paces) const;

  /// What not moving has cost lately, in steps.
  double regret_ = 0;
};

/// For GPUs, whose time is not proportional to their rows: a grain at a time, from slow ranks to fast ones.
class StepwiseBalancer final : public Balancer {
 public:
  using Balancer::Balancer;
  void update(Shares& shares, std::span<const Pace> paces) override;

 private:
  struct Rank {
    /// At its present share.
    std::vector<double> seconds{};
    /// By share, since its speed last changed. With these, a move that did not pay is not made again.
    std::map<int64_t, double> known{};
  };

  void move(Shares& shares) const;

  std::vector<Rank> ranks_;
};

}  // namespace plumb
