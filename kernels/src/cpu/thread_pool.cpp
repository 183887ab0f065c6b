#include "cpu/thread_pool.h"

#include <chrono>

#include "cpu/processor.h"

namespace plumb::cpu {
namespace {

/// Long enough to bridge the gap between two steps, since waking a sleeper costs tens of microseconds.
constexpr auto longest_spin = std::chrono::microseconds(500);

/// Spins for a few microseconds at most. Returns ready().
template <class Ready>
bool spin_briefly(const Ready& ready) {
  for (int spins = 0; spins < 256; ++spins) {
    if (ready()) return true;
    relax();
  }
  // The thread that is waited for may need this very core.
  std::this_thread::yield();
  return ready();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : size_(threads), shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back(&ThreadPool::work, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake_sleepers();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::wake_sleepers() {
  ++wake_ups_;
  wake_ups_.notify_all();
}

void ThreadPool::dispatch(int64_t tasks, const void* body, Call call) {
  if (tasks <= 1 || size_ == 1) {
    for (int64_t task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  body_ = body;
  call_ = call;
  has_few_tasks_ = tasks < size_;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const int64_t sharers = std::min<int64_t>(tasks, size_);
  for (int64_t thread = 0; thread < sharers; ++thread) {
    Share& share = shares_[thread];
    share.end = tasks * (thread + 1) / sharers;
    share.unclaimed = share.end - tasks * thread / sharers;
  }
  if (sleepers_ > 0) wake_sleepers();
  take_tasks(0);
  // Only tasks are waited for, never workers: one that has not woken yet delays nothing.
  while (!spin_briefly([&] { return unfinished_ == 0; })) {
  }
}

void ThreadPool::take_tasks(int thread) {
  int64_t done = 0;
  for (int turn = 0; turn < size_; ++turn) {
    Share& share = shares_[(thread + turn) % size_];
    for (int64_t left = share.unclaimed; left > 0;) {
      if (!share.unclaimed.compare_exchange_weak(left, left - 1)) continue;
      // The job cannot change until this claimed task is counted as finished.
      const int64_t task = share.end - left;
      call_(body_, task, has_few_tasks_ ? static_cast<int>(task) : thread);
      ++done;
      left = share.unclaimed;
    }
  }
  if (done > 0) unfinished_ -= done;
}

void ThreadPool::work(int thread) {
  const FlushDenormals flush;
  const auto wanted = [&] { return shares_[thread].unclaimed > 0 || stopping_; };
  while (!stopping_) {
    take_tasks(thread);
    const auto deadline = std::chrono::steady_clock::now() + longest_spin;
    while (!spin_briefly(wanted)) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      const int seen = wake_ups_;
      ++sleepers_;
      if (!wanted()) wake_ups_.wait(seen);
      --sleepers_;
      break;
    }
  }
}

}  // namespace plumb::cpu
