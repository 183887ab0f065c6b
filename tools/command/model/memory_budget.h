#pragma once

#include <filesystem>

#include "plumb/models/workload.h"
#include "plumb/optim/steps.h"

namespace plumb::cli {

/// What a command holds beside its model and its step.
struct MemoryUse {
  /// Training on synthetic_batches().
  static MemoryUse synthetic(const Workload& workload) { return {.rows = workload.batch, .batches = 8}; }

  Mode mode = Mode::train;
  /// The most in one batch.
  int64_t rows = 1;
  /// The batches that it holds at once.
  int batches = 1;
  /// Whether training is interspersed with evaluation.
  bool evaluates = false;
  /// Copies of the weights on the host.
  int weight_copies = 0;
  /// Whether it writes checkpoints, and so must be able to read one back.
  bool checkpoints = false;
  /// The processes on this machine that need as much.
  int ranks = 1;
};

/// Refuses work that cannot fit in the memory that is free when this is made. Linux would promise that
/// memory, and kill the process once it is touched.
class MemoryBudget {
 public:
  /// Throws InputError if the workload's shapes alone show it, so call it before building the model.
  MemoryBudget(const Device& device, const Workload& workload, Precision precision, const MemoryUse& use);

  /// These plan the step, and throw InputError if that shows it. Call one before the step is planned or run.
  void check(const TrainingStep& step) const;
  void check_evaluation(const Layer& model) const;

 private:
  struct Need {
    /// Weights and optimiser state.
    double state = 0;
    /// The arenas.
    double steps = 0;
  };

  Need planned(Graph graph) const;
  Need planned_evaluation(const Layer& model) const;
  void require(const Need& need) const;

  const Device& device_;
  std::string name_;
  Summary summary_;
  Precision precision_;
  MemoryUse use_;
  size_t free_on_host_;
  std::optional<size_t> free_on_gpu_;
};

/// The first check of a MemoryBudget alone, for refusing before other long work.
inline void require_room_for(const Device& device, const Workload& workload, Precision precision,
                             const MemoryUse& use = {}) {
  const MemoryBudget budget(device, workload, precision, use);
}

/// Throws InputError if a file that is read whole is larger than the free memory.
void require_room_for(const std::filesystem::path& file);

}  // namespace plumb::cli
