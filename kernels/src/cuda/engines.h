#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cuda/backend.h"

namespace plumb::cuda {

/// The GPU to plan for: the one behind a handle, or one that need not be there, given by its properties
/// (CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR).
using PlannedGpu = std::variant<cudnnHandle_t, Descriptor>;

struct EngineLimits {
  bool tensor_cores = true;
  size_t workspace_bytes = 0;
  size_t plans = 1;
  /// Whether an engine that is compiled at run time may be the last resort.
  bool may_compile = true;
  /// The number of an engine that is known to be wrong for the operation.
  std::optional<int64_t> erratum{};
};

struct EnginePlan {
  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(notes, note) > 0; }

  int64_t engine;
  /// The engine and its knobs.
  std::string name;
  std::vector<cudnnBackendNumericalNote_t> notes;
  Descriptor descriptor;
  size_t workspace_bytes = 0;
};

/// Distinct, finalised plans for a chain of cuDNN's operations, the likely fastest first. All are
/// deterministic and keep the precision that the operation asks for. Empty if cuDNN has none.
std::vector<EnginePlan> plan_engines(const std::vector<Descriptor>& operations, const PlannedGpu& gpu,
                                     const EngineLimits& limits);

}  // namespace plumb::cuda
