#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <type_traits>
#include <vector>

#include "plumb/core/shape.h"

namespace plumb::cpu {

/// The threads of one device, the caller among them. Idle workers spin briefly, then sleep.
///
/// Each thread starts on its own share of the tasks, so that it meets the same data from one kernel to the
/// next, and then helps with the others'. Any thread may take any task, so a result may depend on its task's
/// number, never on its thread's. Calls do not nest or overlap, and a task must not throw.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return size_; }

  /// Calls body(task, thread) for each task in [0, tasks) and waits. `thread` picks scratch memory. With
  /// fewer tasks than threads it is the task's number, so that idle threads need no memory.
  template <class Body>
  void run(int64_t tasks, const Body& body) {
    dispatch(tasks, &body, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

  /// Calls body(begin, end) on pieces of [0, count), each a multiple of `grain` but the last. It may take the
  /// thread too.
  template <class Body>
  void for_ranges(int64_t count, int64_t grain, const Body& body) {
    const int64_t piece = round_up(ceil_div(count, int64_t{size_} * tasks_per_thread), grain);
    run(count > 0 ? ceil_div(count, piece) : 0, [&](int64_t task, [[maybe_unused]] int thread) {
      const int64_t end = std::min(count, (task + 1) * piece);
      if constexpr (std::is_invocable_v<Body, int64_t, int64_t, int>) {
        body(task * piece, end, thread);
      } else {
        body(task * piece, end);
      }
    });
  }

  /// Enough that a thread slowed by a neighbour leaves work for the others.
  static constexpr int tasks_per_thread = 4;

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> unclaimed = 0;
    int64_t end = 0;
  };
  using Call = void (*)(const void*, int64_t, int);
  void dispatch(int64_t tasks, const void* body, Call call);
  void take_tasks(int thread);
  void wake_sleepers();
  void stop();
  void work(int thread);

  const int size_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  bool has_few_tasks_ = false;
  std::vector<Share> shares_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<int> wake_ups_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

/// The fewest rows of `row_values` values that are worth handing to another thread.
inline int64_t grain_for(int64_t row_values) { return ceil_div(8192, row_values); }

}  // namespace plumb::cpu
