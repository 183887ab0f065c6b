#pragma once

#include <array>
#include <span>

#include "plumb/core/compile.h"
#include "plumb/core/index_check.h"

namespace plumb {

/// A plan bound to addresses.
class Step::Program {
 public:
  Program(Device& device, Plan plan);

  const Plan& plan() const { return plan_; }
  bool takes(std::span<const Tensor> inputs) const;
  /// About what dropping it would free: its constants, its results and the plan itself.
  size_t own_bytes() const;

  /// Comes before each run() or profile(). Binds again if the arena has grown or another device has taken the
  /// state away. `arena_is_intact` says that no other program has used it since this one last ran.
  void prepare(const Storage& arena, bool arena_is_intact, std::span<const Tensor> inputs);
  const Tensors& run();
  std::vector<KernelTime> profile();
  std::optional<NanSource> find_nan();

 private:
  struct IndexUse {
    /// Of the step.
    size_t input;
    IndexCheck check;
  };

  /// The step, recorded to read inputs and write results where they lie on a GPU, which saves a copy of each.
  struct Shortcut {
    /// Of each input and then each result, or null for one that passes through the arena.
    std::vector<void*> places;
    /// By value id.
    std::vector<void*> addresses;
    Device::Replay replay;
  };

  /// State that a node which refreshes reads.
  struct Tracked {
    const Storage* storage;
    /// store_as() starts the count again, in another block that may come to have the same address.
    std::weak_ptr<void> block{};
    std::optional<uint64_t> touches{};
  };

  void bind(const Storage& arena);
  std::vector<Launch> launches(const std::vector<void*>& addresses, bool refreshing = false) const;
  void choose_results();
  void find_places();
  /// Null until the same places come a second time, since recording takes longer than many copies.
  const Shortcut* shortcut();
  void copy_inputs(const Shortcut* taken) const;

  Device& device_;
  Plan plan_;
  std::byte* arena_ = nullptr;
  /// By value id.
  std::vector<void*> addresses_;
  Device::Replay replay_;
  Device::Replay refresh_;
  std::vector<Tracked> tracked_;
  std::vector<IndexUse> index_inputs_;

  std::vector<const Storage*> inputs_;
  size_t constant_bytes_ = 0;
  /// The step's own, and then the watched values.
  Tensors results_;
  /// Only the step's own, if it has watched values.
  Tensors returned_;
  Tensors spare_results_;

  /// For each input and then each result, the id of the value that a shortcut may move, or -1. Empty if there
  /// can be no shortcut.
  std::vector<int> movable_;
  std::vector<void*> places_;
  std::vector<Shortcut> shortcuts_;
  /// Hashes of the places of the latest runs that took none.
  std::array<size_t, 64> recent_places_{};
  size_t misses_ = 0;
};

}  // namespace plumb
