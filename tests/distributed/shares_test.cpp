#include "shares.h"

#include <cmath>
#include <functional>
#include <gmock/gmock.h>
#include <numeric>

#include "plumb/core/random.h"

namespace plumb {
namespace {

using testing::ElementsAre;
using SecondsOf = std::function<double(size_t rank, int64_t rows)>;

/// Workers whose times are known, and whose reports come a step late.
class Simulation {
 public:
  Simulation(int64_t rows, int ranks, bool on_gpu, int64_t most_rows = 1 << 20)
      : shares(equal_shares(rows, ranks)), rows_(rows) {
    const int64_t grain = ShareRange::grain_for(shares, on_gpu);
    for (const int64_t equal : shares) ranges_.push_back(ShareRange::around(equal, grain, on_gpu, most_rows));
    if (on_gpu) {
      balancer_ = std::make_unique<StepwiseBalancer>(grain, ranges_);
    } else {
      balancer_ = std::make_unique<ProportionalBalancer>(grain, ranges_);
    }
  }

  /// Returns how often the shares changed.
  int run(int steps, const SecondsOf& seconds_of) {
    int changes = 0;
    for (int step = 0; step < steps; ++step) {
      std::vector<Pace> paces;
      for (size_t rank = 0; rank < shares.size(); ++rank) {
        const double seconds = seconds_of(rank, shares[rank]);
        const double speed = static_cast<double>(shares[rank]) / seconds;
        paces.push_back({shares[rank], seconds, speed, speed});
        EXPECT_TRUE(shares[rank] >= ranges_[rank].least && shares[rank] <= ranges_[rank].most);
      }
      const Shares before = shares;
      if (!late_.empty()) balancer_->update(shares, late_);
      late_ = paces;
      changes += shares != before ? 1 : 0;
      EXPECT_EQ(std::accumulate(shares.begin(), shares.end(), int64_t{0}), rows_);
    }
    return changes;
  }

  Shares shares;

 private:
  int64_t rows_;
  std::vector<ShareRange> ranges_;
  std::unique_ptr<Balancer> balancer_;
  std::vector<Pace> late_;
};

SecondsOf affine(const std::vector<double>& slowness, double fixed_rows = 0) {
  return [=](size_t rank, int64_t rows) { return slowness[rank] * (fixed_rows + static_cast<double>(rows)); };
}

TEST(Shares, AreEqualAndNeverASingleRowOfSeveral) {
  EXPECT_THAT(equal_shares(64, 3), ElementsAre(22, 21, 21));
  EXPECT_THAT(equal_shares(5, 4), ElementsAre(3, 2, 0, 0));
  EXPECT_THAT(equal_shares(3, 2), ElementsAre(3, 0));
  EXPECT_THAT(equal_shares(1, 2), ElementsAre(1, 0));
}

TEST(ProportionalBalancer, FollowsASlowdownThatComesAndGoes) {
  Simulation job(64, 2, /*on_gpu=*/false);
  EXPECT_EQ(job.run(20, affine({1, 1})), 0);
  job.run(3, affine({1, 3}));
  EXPECT_THAT(job.shares, ElementsAre(48, 16));
  job.run(3, affine({1, 1}));
  EXPECT_THAT(job.shares, ElementsAre(32, 32));
}

TEST(ProportionalBalancer, SettlesDespiteAFixedCost) {
  Simulation job(64, 2, /*on_gpu=*/false);
  job.run(30, affine({1, 3}, 8));
  EXPECT_THAT(job.shares, ElementsAre(52, 12));
  EXPECT_EQ(job.run(200, affine({1, 3}, 8)), 0);
}

TEST(ProportionalBalancer, IgnoresNoise) {
  Simulation job(256, 4, /*on_gpu=*/false);
  Random random(1);
  const auto noisy = [&](size_t /*rank*/, int64_t rows) { return rows * random.uniform(0.96, 1.04); };
  EXPECT_EQ(job.run(1000, noisy), 0);
}

TEST(ProportionalBalancer, IgnoresASingleStall) {
  Simulation job(64, 2, /*on_gpu=*/false);
  EXPECT_EQ(job.run(1, affine({1, 10})) + job.run(9, affine({1, 1})), 0);
}

TEST(ProportionalBalancer, RelievesSeveralSlowRanksAndLeavesIdleOnesAlone) {
  Simulation many(384, 6, /*on_gpu=*/false);
  many.run(5, affine({1, 2, 1, 2, 1, 1e3}));
  EXPECT_THAT(many.shares, ElementsAre(96, 48, 96, 48, 92, 4));
  Simulation few(5, 4, /*on_gpu=*/false);
  few.run(9, affine({9, 1, 1, 1}, 1));
  EXPECT_THAT(few.shares, ElementsAre(2, 3, 0, 0));
}

TEST(StepwiseBalancer, MovesAGrainAtATimeAndWithinMemory) {
  Simulation job(256, 2, /*on_gpu=*/true);
  EXPECT_EQ(job.run(100, affine({1, 2}, 50)), 4);
  EXPECT_THAT(job.shares, ElementsAre(192, 64));
  Simulation tight(256, 2, /*on_gpu=*/true, /*most_rows=*/150);
  tight.run(100, affine({1, 2}, 50));
  EXPECT_THAT(tight.shares, ElementsAre(144, 112));
}

TEST(StepwiseBalancer, TakesBackAMoveThatDidNotPayAndThenRests) {
  // One more row than 128 costs a whole further wave of tiles.
  const auto staircase = [](double slowness) {
    return [=](size_t rank, int64_t rows) { return std::ceil(rows / 128.0) * (rank == 1 ? slowness : 1); };
  };
  Simulation job(256, 2, /*on_gpu=*/true);
  EXPECT_EQ(job.run(300, staircase(1.5)), 2);
  EXPECT_THAT(job.shares, ElementsAre(128, 128));
}

TEST(StepwiseBalancer, ReturnsWhenTheSlowdownEnds) {
  Simulation job(256, 2, /*on_gpu=*/true);
  job.run(100, affine({1, 2}, 50));
  job.run(100, affine({1, 1}, 50));
  EXPECT_THAT(job.shares, ElementsAre(128, 128));
}

}  // namespace
}  // namespace plumb
