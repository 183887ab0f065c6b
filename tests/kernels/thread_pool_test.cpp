#include "cpu/thread_pool.h"

#include <chrono>
#include <latch>

#include "support/tensors.h"

namespace plumb::test {
namespace {

using cpu::ThreadPool;
using ::testing::Each;

class Pool : public ::testing::TestWithParam<int> {
 protected:
  /// Calls body(thread) once on every thread, by letting no task end until all have begun.
  template <class Body>
  void on_every_thread(const Body& body) {
    std::latch all_begun(pool.size());
    pool.run(pool.size(), [&](int64_t, int thread) {
      all_begun.arrive_and_wait();
      body(thread);
    });
  }

  ThreadPool pool{GetParam()};
};

TEST_P(Pool, RunsEachTaskOnce) {
  for (const int tasks : {0, 1, 2, 7, 1000}) {
    std::vector<int> runs(tasks);
    pool.run(tasks, [&](int64_t task, int) { ++runs.at(task); });
    EXPECT_THAT(runs, Each(1));
  }
}

TEST_P(Pool, GivesEachThreadItsOwnNumber) {
  std::vector<int> runs(GetParam());
  on_every_thread([&](int thread) { ++runs.at(thread); });
  EXPECT_THAT(runs, Each(1));
}

TEST_P(Pool, GivesFewTasksTheirOwnNumbers) {
  for (int call = 0; call < 1000; ++call)
    pool.run(pool.size() - 1, [](int64_t task, int thread) { EXPECT_EQ(thread, task); });
}

TEST_P(Pool, WakesWorkersThatHaveGoneToSleep) {
  std::vector<int> runs(GetParam());
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    on_every_thread([&](int thread) { ++runs.at(thread); });
  }
  EXPECT_THAT(runs, Each(3));
}

TEST_P(Pool, NeverMixesOneCallWithTheNext) {
  std::vector<int> stamps(9);
  for (int call = 0; call < 20000; ++call) {
    const int tasks = 2 + call % 8;
    pool.run(tasks, [&stamps, call](int64_t task, int) { stamps[task] = call; });
    ASSERT_EQ(std::count(stamps.begin(), stamps.begin() + tasks, call), tasks);
  }
}

TEST_P(Pool, CutsRangesOnTheGrain) {
  for (const int64_t count : {0, 1, 15, 16, 17, 1001}) {
    std::vector<int> covered(count);
    pool.for_ranges(count, 16, [&](int64_t begin, int64_t end) {
      EXPECT_EQ(begin % 16, 0);
      EXPECT_LT(begin, end);
      for (int64_t index = begin; index < end; ++index) ++covered.at(index);
    });
    EXPECT_THAT(covered, Each(1));
  }
}

TEST_P(Pool, CutsRangesPast32Bits) {
  constexpr int64_t count = (int64_t{1} << 40) + 3;
  std::atomic<int64_t> total = 0;
  pool.for_ranges(count, 8, [&](int64_t begin, int64_t end) { total += end - begin; });
  EXPECT_EQ(total, count);
}

TEST_P(Pool, WorkersFlushDenormals) {
  const std::thread::id caller = std::this_thread::get_id();
  on_every_thread([&](int) { EXPECT_EQ(keeps_denormals(), std::this_thread::get_id() == caller); });
}

INSTANTIATE_TEST_SUITE_P(, Pool, ::testing::Values(1, 2, 5), ::testing::PrintToStringParamName());

}  // namespace
}  // namespace plumb::test
