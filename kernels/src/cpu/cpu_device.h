#pragma once

#include <mutex>

#include "cpu/emulation.h"
#include "cpu/thread_pool.h"
#include "plumb/core/device.h"

namespace plumb::cpu {

/// What the two CPU paths share: host memory, one pool, checked indices, and the kernels of common/.
class CpuDevice : public Device {
 public:
  explicit CpuDevice(int threads, const Conversions& conversions = plain_conversions())
      : pool_(threads), conversions_(conversions) {}

  std::string description() const final;
  /// The path's own kernels, or else the common one. None for float64.
  std::vector<Kernel> candidates(const Node& node) const final;
  bool emulates(Precision precision) const override { return precision != Precision::fp32; }
  const std::shared_ptr<Memory>& memory() const final { return host_memory(); }
  Replay record(std::vector<Launch> launches) override;
  void synchronize() final {}

 protected:
  /// Such as "tuned kernels (AVX2)".
  virtual std::string path_description() const = 0;
  /// For a node with the types that its kernel is to take. `stored` is that node before any emulation.
  virtual std::vector<Kernel> path_candidates(const Node& node, const Node& stored,
                                              ThreadPool& pool) const = 0;
  /// For a node that has other types: the kernels that take those as they are.
  virtual std::vector<Kernel> narrow_candidates(const Node& /*node*/, ThreadPool& /*pool*/) const {
    return {};
  }
  /// path_candidates(), or else the common kernel.
  std::vector<Kernel> candidates_as_taken(const Node& node, const Node& stored) const;
  ThreadPool& pool() const { return pool_; }

 private:
  mutable ThreadPool pool_;
  Conversions conversions_;
  /// Replays from several threads take turns at the pool.
  std::mutex turn_;
};

}  // namespace plumb::cpu
