#pragma once

#include <memory>
#include <vector>

#include "plumb/core/op.h"

// An all-reduce is two ops, so that other work can run between its start and its finish.

namespace plumb {

/// Adds values up over the ranks of a job, in one device's memory. Every rank makes the same calls in the
/// same order, and gets the same bits.
class Exchange {
 public:
  /// What a step spent on its sums, in seconds.
  struct Times {
    /// In each call of finish().
    std::vector<float> blocked{};
    /// In the other calls.
    double busy = 0;
  };

  virtual ~Exchange() = default;

  /// These three are ordered with the device's work. Both arrays must stay until finish().
  virtual void start(const float* values, float* sums, int64_t count) = 0;
  /// Called between kernels, for sums that move only when they are attended to.
  virtual void advance() {}
  virtual void finish(const float* sums) = 0;

  /// Call it after each step. It waits for the device.
  virtual void end_step(Times& times) = 0;

  /// NCCL needs all ranks to capture a graph, and to replay it, together. So a step is replayed only while
  /// this number, which every rank changes at once, stays the same. With none, it is not captured.
  std::optional<int64_t> layout = 0;
};

namespace ops {

/// (parts...) -> (packed, sums): both flat, with the parts one after another in memory order. Only FinishSum
/// may read them.
struct StartSum {
  std::shared_ptr<Exchange> exchange;

  static constexpr std::string_view name = "start_sum";
  static Types infer(const Types& in);
  void reference(Arrays& in, Arrays& out) const;
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::float32}; }
};

/// (packed, sums) -> each part, summed over the ranks
struct FinishSum {
  std::shared_ptr<Exchange> exchange;
  Types parts;

  static constexpr std::string_view name = "finish_sum";
  Types infer(const Types& in) const;
  static void reference(Arrays& in, Arrays& out);
  static std::string attributes() { return {}; }
  static Rounding rounding() { return Rounding::none; }
  static Layout layout() { return Layout::as_tensor; }
  static InputRule input(int /*index*/, const Types& /*in*/) { return {InputRule::as_stored}; }
};

}  // namespace ops
}  // namespace plumb
